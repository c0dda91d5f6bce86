#include "pool.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

// Jobs follow each other within microseconds, so a worker spins, then yields, and only then sleeps.
enum { SPINS = 1000, YIELDS = 2000 };

struct worker {
    struct pool *pool;
    pthread_t thread;
    int number;
};

// The caller waits for tasks, never for threads, so a worker that has no core delays nobody.
struct pool {
    atomic_int_fast64_t untaken, unfinished;
    // Fixed while any task is unfinished, and read only after taking one.
    task_function *function;
    const void *job;
    int64_t count;

    atomic_int sleepers;
    atomic_bool stopping;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    int workers;
    struct worker worker[];
};

static void pause_briefly(int waited) {
    if (waited > SPINS) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool run_one(struct pool *pool, int thread) {
    int_fast64_t left = atomic_load(&pool->untaken);
    do {
        if (!left) return false;
    } while (!atomic_compare_exchange_weak(&pool->untaken, &left, left - 1));
    pool->function(pool->job, pool->count - left, thread);
    atomic_fetch_sub(&pool->unfinished, 1);
    return true;
}

static void sleep_until_needed(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    if (!atomic_load(&pool->untaken) && !atomic_load(&pool->stopping))
        pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
}

static void wake_all(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void *work(void *argument) {
    const struct worker *worker = argument;
    struct pool *pool = worker->pool;
    fesetenv(FE_DFL_ENV);
    for (int waited = 0; !atomic_load(&pool->stopping); waited++) {
        if (run_one(pool, worker->number)) {
            waited = 0;
        } else if (waited < SPINS + YIELDS) {
            pause_briefly(waited);
        } else {
            sleep_until_needed(pool);
            waited = 0;
        }
    }
    return NULL;
}

struct pool *start_pool(int threads) {
    struct pool *pool = calloc(1, sizeof *pool + threads * sizeof *pool->worker);
    if (!pool) return NULL;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    for (; pool->workers < threads - 1; pool->workers++) {
        struct worker *worker = &pool->worker[pool->workers];
        *worker = (struct worker){.pool = pool, .number = pool->workers + 1};
        if (pthread_create(&worker->thread, NULL, work, worker)) break;
    }
    return pool;
}

void stop_pool(struct pool *pool) {
    if (!pool) return;
    atomic_store(&pool->stopping, true);
    wake_all(pool);
    for (int i = 0; i < pool->workers; i++) pthread_join(pool->worker[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void run_tasks(struct pool *pool, int64_t count, task_function *function, const void *job) {
    if (count < 2 || !pool || !pool->workers) {
        for (int64_t task = 0; task < count; task++) function(job, task, 0);
        return;
    }
    pool->function = function;
    pool->job = job;
    pool->count = count;
    atomic_store(&pool->unfinished, count);
    atomic_store(&pool->untaken, count);
    if (atomic_load(&pool->sleepers)) wake_all(pool);
    while (run_one(pool, 0)) {
    }
    for (int waited = 0; atomic_load(&pool->unfinished); waited += waited <= SPINS)
        pause_briefly(waited);
}
