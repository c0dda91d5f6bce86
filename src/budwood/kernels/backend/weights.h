// Memory for weights, which packs each matrix as llama.cpp loads it.
#pragma once

#include "ggml.h"

extern struct buffer_type weights_type;

bool is_packed(const struct tensor *tensor);

// Between these two, `threads` share the packing. Where the weights come from a mapped file, its
// pages are let go as they are packed, so that the model is never in memory twice.
void begin_loading(int threads, bool from_mapped_file);
// Returns the name of a format that was met and has no kernels, or NULL.
const char *end_loading(void);

void prefer_large_pages(void *memory, size_t size);
