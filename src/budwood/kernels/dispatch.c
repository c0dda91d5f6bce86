// Which instruction sets this CPU can run.
#include "kernels.h"

#if defined(__x86_64__)
#include <cpuid.h>

static int list(const struct kernels **found) {
    unsigned a = 0, b = 0, c = 0, d = 0;
    // Older compilers cannot ask for F16C by name.
    bool f16c = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
    if (!f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    found[0] = &avx2_kernels;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw")) return 1;
    found[1] = &avx512_kernels;
    if (!__builtin_cpu_supports("avx512vnni")) return 2;
    found[2] = &avx512_vnni_kernels;
    return 3;
}

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static int list(const struct kernels **found) {
    found[0] = &neon_kernels;
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
}

#elif defined(__aarch64__) && defined(__APPLE__)

// Every Mac with an Arm processor has dot products.
static int list(const struct kernels **found) {
    found[0] = &neon_kernels;
    return 1;
}

#else

static int list(const struct kernels **found) {
    (void)found;
    return 0;
}

#endif

const struct kernels *available_kernels(int index) {
    const struct kernels *found[4] = {&scalar_kernels};
    return index >= 0 && index <= list(found + 1) ? found[index] : NULL;
}
