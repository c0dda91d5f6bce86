// Compiling a part of a file for an instruction set, so that the build needs no flags for each
// file.
#ifndef TARGET_H
#define TARGET_H

#define PRAGMA(text) _Pragma(#text)

#ifdef __clang__
#define BEGIN_TARGET(name)                                                                         \
    PRAGMA(clang attribute push(__attribute__((target(name))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(name) PRAGMA(GCC push_options) PRAGMA(GCC target(name))
#define END_TARGET PRAGMA(GCC pop_options)
#endif

// Stops the compiler from regrouping integer sums, which would take more registers than there are.
#ifdef __aarch64__
#define IN_REGISTER(vector) __asm__("" : "+w"(vector))
#else
#define IN_REGISTER(vector) __asm__("" : "+v"(vector))
#endif

#endif
