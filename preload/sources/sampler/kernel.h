/* What the kernel says of this process's threads. For the sampler's thread only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "channel/records.h"

/* Gives the calling thread an empty table of descriptors, so that the program can neither see nor
 * close those of a task. Without one, no file is opened. */
bool kernel_prepare(void);

struct task {
    int32_t id;
    int system_call_fd, schedule_fd;
};

struct task task_open(int32_t id);
void task_close(struct task *task);

/* How long it has run, or -1 if it has ended. This is much the cheapest question. */
int64_t task_cpu_time(const struct task *task);

/* How long it has waited for a core, not counting a wait in progress; or -1. */
int64_t task_run_delay(const struct task *task);

/* SAMPLED_NOTHING if the kernel does not say. With SAMPLED_LOCK, sets `futex` to its address. */
enum sampled_state task_state(const struct task *task, uintptr_t *futex);
