/* What the numbers in a Nsight Systems database mean, for its importer and its exporter. */
#pragma once

/* NVTX_EVENTS.eventType. The NVTXT kinds are the same, read from a text file. */
#define NVTX_DOMAIN_CREATE 75
enum {
    NVTX_MARK = 34,
    NVTX_THREAD_NAME = 39,
    NVTX_PUSH_POP = 59,
    NVTX_START_END = 60,
    NVTXT_MARK = 65,
    NVTXT_PUSH_POP = 70,
    NVTXT_START_END = 71,
};

/* CUPTI_ACTIVITY_KIND_RUNTIME.eventClass of a row that only repeats a call, to give its stack. */
#define NSYS_BACKTRACE_CLASS 67

/* DIAGNOSTIC_EVENT.severity */
enum {
    NSYS_SEVERITY_WARNING = 2,
    NSYS_SEVERITY_ERROR
};

/* Begins each DIAGNOSTIC_EVENT that `cutrace export` writes. */
#define NSYS_OUR_DIAGNOSTIC "cutrace: "

/* The module that it gives to a Python frame in CUDA_CALLCHAINS. */
#define NSYS_PYTHON_MODULE "[python]"

/* Begins the name of the kernel that stands for a graph, if it was timed as a whole. */
#define NSYS_WHOLE_GRAPH "[CUDA graph "
