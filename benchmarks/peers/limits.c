// The most that an x86-64 machine can do a second on so many threads. Usage: limits THREADS
#include <immintrin.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#ifdef __AVX512BW__
typedef __m512i vector;
#define WIDEST(name) _mm512_##name
#else
typedef __m256i vector;
#define WIDEST(name) _mm256_##name
#endif
typedef float floats __attribute__((vector_size(sizeof(vector))));

enum { SUMS = 12, STEPS = 20000000, BYTES = 1 << 29, STREAMS = 4, TRIES = 7 };

#define EACH(index, count) _Pragma("GCC unroll 16") for (int index = 0; index < count; index++)
#define KEEP(value) __asm__ volatile("" : "+v"(value))

static void *multiply_bytes(void *unused) {
    vector sums[SUMS] = {0}, x = WIDEST(set1_epi8)(3);
    for (int step = 0; step < STEPS; step++)
        EACH (i, SUMS) {
            KEEP(x);
#ifdef __AVX512VNNI__
            sums[i] = _mm512_dpbusd_epi32(sums[i], x, x);
#else
            sums[i] = WIDEST(add_epi16)(sums[i], WIDEST(maddubs_epi16)(x, x));
#endif
            KEEP(sums[i]);
        }
    return unused;
}

static void *multiply_floats(void *unused) {
    floats sums[SUMS] = {0}, x = WIDEST(set1_ps)(0.5f);
    for (int step = 0; step < STEPS; step++)
        EACH (i, SUMS) {
            sums[i] = WIDEST(fmadd_ps)(x, x, sums[i]);
            KEEP(sums[i]);
        }
    return unused;
}

// A core reads several streams faster than one.
static void *read_memory(void *memory) {
    const size_t length = BYTES / STREAMS / sizeof(vector);
    vector sum = {0}, *from = memory;
    for (size_t at = 0; at < length; at++)
        EACH (stream, STREAMS) {
            __builtin_prefetch(from + stream * length + at + 2048 / sizeof(vector));
            sum ^= from[stream * length + at];
        }
    KEEP(sum);
    return NULL;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static double best_rate(void *(*work)(void *), double amount, int threads, char *memory) {
    double best = 0;
    for (int try = 0; try < TRIES; try++) {
        pthread_t running[threads];
        const double started = now();
        for (int i = 0; i < threads; i++)
            pthread_create(&running[i], NULL, work, memory + (size_t)i * BYTES);
        for (int i = 0; i < threads; i++) pthread_join(running[i], NULL);
        const double rate = threads * amount / (now() - started);
        best = rate > best ? rate : best;
    }
    return best;
}

int main(int count, char **arguments) {
    const int threads = count > 1 ? atoi(arguments[1]) : 1;
    const size_t size = (size_t)threads * BYTES;
    char *memory = aligned_alloc(2 << 20, size);
    if (!memory) return 1;
    madvise(memory, size, MADV_HUGEPAGE);
    memset(memory, 1, size);
    const double bytes = (double)STEPS * SUMS * sizeof(vector);
    printf("{\"byte multiply-adds\": %g, \"float multiply-adds\": %g, \"bytes read\": %g}\n",
           best_rate(multiply_bytes, bytes, threads, memory),
           best_rate(multiply_floats, bytes / sizeof(float), threads, memory),
           best_rate(read_memory, BYTES, threads, memory));
}
