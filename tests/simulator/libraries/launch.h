/* How cuBLAS and NCCL reach the driver. Like NVIDIA's, they launch through pointers that they have
 * looked up in it, so only CUPTI sees their launches. */
#pragma once

#include "simulator.h"

/* Starts the driver, and binds a context if this thread has none. NULL if either fails. */
const struct sim_driver *library_driver(void);
/* This thread's device, or -1. */
int library_device(void);

CUresult library_launch(const char *kernel, uint64_t blocks, CUstream stream,
                        const struct sim_timing *timing);
