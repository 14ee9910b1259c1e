/* Finds PyTorch's own functions behind our wrappers.
 *
 * They are wrapped by mangled name, and PyTorch calls each through its PLT. A changed signature is
 * a changed name, so a function that we do not know is simply not wrapped. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "compiler.h"

struct thread;

#define SYMBOL_REPORT_MEMORY "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define SYMBOL_REPORT_OUT_OF_MEMORY "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define SYMBOL_NEXT_SEQUENCE "_ZN2at15sequence_number17get_and_incrementEv"
#define SYMBOL_THREAD_NUMBER "_ZN2at14RecordFunction15currentThreadIdEv"
#define SYMBOL_EVALUATE                                                                          \
    "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERN" \
    "S0_11InputBufferERKS2_INS0_10ReadyQueueEE"
#define SYMBOL_EXECUTE_WITH(flags)                                                             \
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_" \
    "EE" flags
#define SYMBOL_EXECUTE_3 SYMBOL_EXECUTE_WITH("bbbS7_")
#define SYMBOL_EXECUTE_4 SYMBOL_EXECUTE_WITH("bbbS7_b")

enum pytorch_function {
    PYTORCH_REPORT_MEMORY,
    PYTORCH_REPORT_OUT_OF_MEMORY,
    PYTORCH_NEXT_SEQUENCE,
    PYTORCH_THREAD_NUMBER,
    PYTORCH_EVALUATE,
    PYTORCH_EXECUTE_3, /* by how many flags it takes */
    PYTORCH_EXECUTE_4,
    PYTORCH_FUNCTIONS
};

/* The function that the code at `caller` would have reached without us, or NULL. A process may
 * hold several copies of PyTorch. Starts no session, and preserves errno. */
void *pytorch_function(enum pytorch_function function, const void *caller);

/* A stack runs through the library at `path`. If it is of a PyTorch that lacks a function which we
 * wrap, the trace is told. Takes an entered thread. */
void pytorch_consider_library(struct thread *thread, const char *path);

/* Says once, in the trace, that the backward pass cannot be followed. */
void pytorch_report_unknown_autograd(struct thread *thread);
