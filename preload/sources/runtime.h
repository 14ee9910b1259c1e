/* Finds the libcudart or cuBLAS that a wrapper's caller would have reached without us. A process
 * may hold several: both major versions, and copies that wheels carry under other names. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "calls.h"
#include "compiler.h"

/* Defines a function that is exported only as NAME@LIBRARY.so.MAJOR; see exports.map. */
#define VERSIONED_IN(library, type, name, major, ...)                                \
    __asm__(".symver wrap_" #name "_" #major ", " #name "@" #library ".so." #major); \
    EXPORT type wrap_##name##_##major(__VA_ARGS__);                                  \
    type wrap_##name##_##major(__VA_ARGS__)

/* A library and its major version. */
enum major {
    CUDA_12,
    CUDA_13,
    CUBLAS_12,
    CUBLAS_13,
    CUBLASLT_12,
    CUBLASLT_13,
    MAJORS
};

/* A traced call's functions are numbered 2 * id, and the next for its per-thread form. cuBLAS's
 * wrappers number their own. */
enum {
    FUNCTION_REGISTER = 2 * CALLS,
    FUNCTION_UNREGISTER,
    FUNCTION_GET_KERNEL,
    FUNCTION_GET_DEVICE,
    RUNTIME_FUNCTIONS,
};

struct runtime {
    _Atomic(void *) handle;
    _Atomic(void *) functions[RUNTIME_FUNCTIONS];
};

/* Set while every caller of a major version reaches the same copy. */
extern _Atomic(struct runtime *) sole_runtimes[MAJORS];

/* Asks the loader, unless it knows this caller. NULL if no such runtime is loaded. */
struct runtime *runtime_search(enum major major, const void *caller);
void *runtime_resolve(struct runtime *runtime, unsigned function, const char *name);

/* These two return NULL if there is no such function, or no runtime. */
static ALWAYS_INLINE void *runtime_function_in(struct runtime *runtime, unsigned function,
                                               const char *name)
{
    if (unlikely(!runtime))
        return NULL;

    void *address = atomic_load_explicit(&runtime->functions[function], memory_order_acquire);
    return likely(address) ? address : runtime_resolve(runtime, function, name);
}

static ALWAYS_INLINE void *runtime_function(enum major major, const void *caller, unsigned function,
                                            const char *name)
{
    struct runtime *sole = atomic_load_explicit(&sole_runtimes[major], memory_order_acquire);
    return runtime_function_in(likely(sole) ? sole : runtime_search(major, caller), function, name);
}

/* A handle to the library at `address`, which keeps it loaded until it is closed; or NULL. */
void *library_at(const void *address);
