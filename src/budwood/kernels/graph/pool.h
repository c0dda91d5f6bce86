// Threads that share out tasks. Which thread takes which never reaches a result.
#pragma once

#include <stdint.h>

struct pool;
typedef void task_function(const void *job, int64_t task, int thread);

// `threads` counts the caller's. NULL if there is no memory; fewer threads if no more start.
struct pool *start_pool(int threads);
void stop_pool(struct pool *pool);
// Returns when tasks 0 to count - 1 are done. They are begun in order.
void run_tasks(struct pool *pool, int64_t count, task_function *function, const void *job);
