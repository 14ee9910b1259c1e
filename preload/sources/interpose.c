/* Wrappers for the calls that a program makes to a shared libcudart. */
#include <cuda_profiler_api.h>

#include "details.h"
#include "environment.h"
#include "kernel_names.h"
#include "runtime.h"

#define CALLER __builtin_return_address(0)

#define VERSIONED(...) VERSIONED_IN(libcudart, __VA_ARGS__)

/* EACH(f, t, a, b) is f(t, a), f(t, b). */
/* clang-format off */
#define EACH(f, t, ...) __VA_OPT__(EACH_1(f, t, __VA_ARGS__))
#define EACH_1(f, t, a, ...) f(t, a) __VA_OPT__(, EACH_2(f, t, __VA_ARGS__))
#define EACH_2(f, t, a, ...) f(t, a) __VA_OPT__(, EACH_3(f, t, __VA_ARGS__))
#define EACH_3(f, t, a, ...) f(t, a) __VA_OPT__(, EACH_4(f, t, __VA_ARGS__))
#define EACH_4(f, t, a, ...) f(t, a) __VA_OPT__(, EACH_5(f, t, __VA_ARGS__))
#define EACH_5(f, t, a, ...) f(t, a) __VA_OPT__(, EACH_6(f, t, __VA_ARGS__))
#define EACH_6(f, t, a, ...) f(t, a) __VA_OPT__(, EACH_7(f, t, __VA_ARGS__))
#define EACH_7(f, t, a, ...) f(t, a) __VA_OPT__(, EACH_8(f, t, __VA_ARGS__))
#define EACH_8(f, t, a, ...) f(t, a) __VA_OPT__(, f(t, __VA_ARGS__))
/* clang-format on */
#define UNWRAP(...) __VA_ARGS__
#define DECLARE(params, field) __typeof__(((params *)0)->field) field
#define DECLARE_ALL(params, ...) EACH(DECLARE, params, __VA_ARGS__)

static ALWAYS_INLINE struct thread *begin(enum call_id id, const struct call_details *details,
                                          const void *frame)
{
    return call_begin(id, details, details->function ? kernel_name(details->function) : NULL,
                      frame);
}

#define HAS_DEVICE(role) ((role) == ROLE_ALLOCATE || (role) == ROLE_RESET)

/* CUPTI tells the device if it is there. Asking is safe once a call has succeeded. */
static COLD void note_device(struct thread *thread, enum major major, const void *caller)
{
    cudaError_t (*get_device)(int *) =
        session->has_cupti ? NULL
                           : runtime_function(major, caller, FUNCTION_GET_DEVICE, "cudaGetDevice");
    int device, saved_errno = errno;

    if (get_device && get_device(&device) == cudaSuccess)
        call_set_device(thread, device);
    errno = saved_errno;
}

/* Only __cudaLaunchKernel's first argument can be a stand-in. */
#define RESTORE_HANDLE(first, ...)                                     \
    if (__builtin_types_compatible_p(__typeof__(first), cudaKernel_t)) \
        *(void **)&(first) = kernel_names_real_handle(*(void **)&(first));

#define WRAPPER(symbol, major, id, per_thread, role, ...)                                \
    VERSIONED(cudaError_t, symbol, major, DECLARE_ALL(id##_params, __VA_ARGS__))         \
    {                                                                                    \
        __typeof__(wrap_##symbol##_##major) *real =                                      \
            runtime_function(CUDA_##major, CALLER, 2 * CALL_##id + per_thread, #symbol); \
        struct thread *thread = NULL;                                                    \
        if (unlikely(!real))                                                             \
            return cudaErrorSharedObjectSymbolNotFound;                                  \
        if (session_wants(CALL_##id)) {                                                  \
            struct call_details details;                                                 \
            details_of_##id(&(id##_params){__VA_ARGS__}, &details);                      \
            thread = begin(CALL_##id, &details, __builtin_frame_address(0));             \
        }                                                                                \
        __VA_OPT__(RESTORE_HANDLE(__VA_ARGS__))                                          \
        cudaError_t result = real(__VA_ARGS__);                                          \
        if (thread && HAS_DEVICE(ROLE_##role) && result == cudaSuccess)                  \
            note_device(thread, CUDA_##major, CALLER);                                   \
        if (thread)                                                                      \
            call_end(thread, (int)result);                                               \
        return result;                                                                   \
    }

#define PER_THREAD_WRAPPER(name, major, id, role, parameters, ...) \
    __VA_OPT__(APPLY(WRAPPER, name##__VA_ARGS__, major, id, 1, role, UNWRAP parameters))
#define APPLY(macro, ...) macro(__VA_ARGS__)

#define WRAPPERS(major, name, version, suffix, role, parameters)           \
    APPLY(WRAPPER, name, major, name##version, 0, role, UNWRAP parameters) \
    PER_THREAD_WRAPPER(name, major, name##version, role, parameters, suffix)

#define FOR_12(name, version, suffix, role, parameters, ...) \
    WRAPPERS(12, name, version, suffix, role, parameters)
#define FOR_13(name, version, suffix, role, parameters, ...) \
    WRAPPERS(13, name, version, suffix, role, parameters)
#define FOR_BOTH(name, ...)                                                                      \
    FOR_12(name, __VA_ARGS__)                                                                    \
    FOR_13(name, __VA_ARGS__)                                                                    \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), __typeof__(wrap_##name##_13)), \
                   "the row of " #name " lists its parameters as NVIDIA's header does");
#define NO_WRAPPER(...)

TRACED_CALLS(FOR_BOTH, FOR_12, FOR_13, NO_WRAPPER)

/* Registration is no call: it starts no session. It is where a library that brings its own copy of
 * the runtime first shows itself, so the copy is always looked for. A binary is unregistered by a
 * tail call, which hides the caller, so it goes back to the copy that registered it. */
#define REGISTRATION(major)                                                                  \
    VERSIONED(void, __cudaRegisterFunction, major, void **binary, const char *function,      \
              char *device_function, const char *name, int thread_limit, void *thread_id,    \
              void *block_id, void *block, void *grid, int *warp_size)                       \
    {                                                                                        \
        struct runtime *runtime = runtime_search(CUDA_##major, CALLER);                      \
        environment_prepare();                                                               \
        __typeof__(wrap___cudaRegisterFunction_##major) *real =                              \
            runtime_function_in(runtime, FUNCTION_REGISTER, "__cudaRegisterFunction");       \
        kernel_names_add(binary, runtime, function, name);                                   \
        if (real)                                                                            \
            real(binary, function, device_function, name, thread_limit, thread_id, block_id, \
                 block, grid, warp_size);                                                    \
    }                                                                                        \
    VERSIONED(void, __cudaUnregisterFatBinary, major, void **binary)                         \
    {                                                                                        \
        struct runtime *runtime = kernel_names_drop_binary(binary);                          \
        void (*real)(void **) =                                                              \
            runtime_function_in(runtime ? runtime : runtime_search(CUDA_##major, CALLER),    \
                                FUNCTION_UNREGISTER, "__cudaUnregisterFatBinary");           \
        if (real)                                                                            \
            real(binary);                                                                    \
    }

REGISTRATION(12)
REGISTRATION(13)

VERSIONED(cudaError_t, __cudaGetKernel, 13, cudaKernel_t *handle, const void *function)
{
    __typeof__(wrap___cudaGetKernel_13) *real =
        runtime_function(CUDA_13, CALLER, FUNCTION_GET_KERNEL, "__cudaGetKernel");
    cudaError_t result = real ? real(handle, function) : cudaErrorSharedObjectSymbolNotFound;

    if (result == cudaSuccess)
        kernel_names_add_handle(*handle, function);
    else if (handle && !*handle)
        *handle = kernel_names_stand_in(function);
    return result;
}
