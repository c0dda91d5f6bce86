"""llama.cpp with nothing of Budwood around it: the baseline for speed and memory.

Usage: plain_llama.py MODEL.gguf flash|plain THREADS CONTEXT PROMPT_TOKENS REPLY_TOKENS
"""

import ctypes
import json
import sys
import time

import llama_cpp


def main() -> None:
    path, kernel, *numbers = sys.argv[1:]
    threads, context_size, prompt_tokens, reply_tokens = map(int, numbers)
    model = llama_cpp.llama_model_load_from_file(
        path.encode(), llama_cpp.llama_model_default_params()
    )
    settings = llama_cpp.llama_context_default_params()
    settings.n_ctx = context_size
    settings.n_threads = settings.n_threads_batch = threads
    settings.flash_attn_type = int(kernel == "flash")
    context = llama_cpp.llama_init_from_model(model, settings)

    def decode(tokens: range) -> None:
        array = (ctypes.c_int32 * len(tokens))(*tokens)
        if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(array, len(tokens))):
            sys.exit("llama_decode failed")
        llama_cpp.llama_synchronize(context)

    prompt = range(1000, 1000 + prompt_tokens)
    started = time.perf_counter()
    for at in range(0, prompt_tokens, settings.n_batch):
        decode(prompt[at : at + settings.n_batch])
    prefilled = time.perf_counter()
    for step in range(reply_tokens - 1):
        decode(prompt[step : step + 1])
    finished = time.perf_counter()
    print(json.dumps({"first_token_s": prefilled - started, "total_s": finished - started}))


if __name__ == "__main__":
    main()
