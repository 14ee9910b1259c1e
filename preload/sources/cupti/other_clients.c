/* A client that links libcupti is seen through the wrappers here. One that uses dlsym() is known
 * only by its library's name, or by what it has done. */
#include "other_clients.h"

#include <dlfcn.h>
#include <stdio.h>

#include "../runtime.h"
#include "fork_gate.h"
#include "loader_error.h"
#include "message.h"
#include "send.h"
#include "source.h"

#define REMEDY "Turn that profiler off, or leave CUPTI to it with --cupti off (CUTRACE_CUPTI=off)."

/* The trace keeps the first warning and the first loss; stderr gets the first of either. */
static void tell(enum report_kind kind, const char *text)
{
    static _Atomic unsigned kinds_told;
    unsigned told = atomic_fetch_or(&kinds_told, 1u << kind);

    if (!told)
        message("%s", text);
    if (!(told & (1u << kind | 1u << REPORT_LOSS)))
        send_note(NULL, kind, "%s", text);
}

/* It crashes a flush on another thread: https://github.com/pytorch/kineto/pull/686 */
bool other_clients_may_finalize(void)
{
    static bool has_cupti_python;
    struct loaded module;

    if (has_cupti_python || !fork_gate_enter())
        return true;
    has_cupti_python = find_loaded(&module, "cupti.cpython-");
    fork_gate_leave();
    if (has_cupti_python)
        tell(REPORT_WARNING,
             "The program loaded cupti-python, which can take CUPTI's records or shut it down, so "
             "GPU times come late from then on, or not at all. " REMEDY);
    return has_cupti_python;
}

void other_clients_note_shutdown(CUptiResult result)
{
    char failure[256], text[512];

    session->has_cupti = false;
    session->gpu_times_explained = true;
    snprintf(
        text, sizeof text,
        "Another profiler in the program seems to have shut CUPTI down: %s. From then on there "
        "are no GPU times, and only calls to a shared libcudart were seen. " REMEDY,
        cupti_describe_failure(failure, sizeof failure, "cuptiActivityFlushAll", result));
    tell(REPORT_LOSS, text);
}

static CUptiResult note_subscription(CUptiResult result)
{
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED && session->has_cupti)
        tell(REPORT_WARNING,
             "Another profiler in the program, such as torch.profiler, was refused CUPTI because "
             "cutrace holds it, so its trace will lack the GPU's work. " REMEDY);
    return result;
}

/* Our buffers are collected first, or they would be delivered to the newcomer. False if we had
 * none. */
static bool give_up_records(void)
{
    cupti_flush_at_exit();
    return atomic_exchange(&cupti_activity, ACTIVITY_UNAVAILABLE) != ACTIVITY_UNAVAILABLE;
}

/* The function that `caller` would have reached without us. */
static void *real_function(const char *name, const char *version, const void *caller)
{
    void *pending_error = loader_error_save();
    void *function = dlvsym(RTLD_NEXT, name, version);
    void *wrapper = dlvsym(RTLD_DEFAULT, name, version);
    void *scopes[] = {library_at(caller), dlopen(version, RTLD_LAZY | RTLD_NOLOAD)};

    for (size_t i = 0; i < COUNT_OF(scopes); i++) {
        if (!scopes[i])
            continue;
        /* The main program's scope is the global one, which leads back here. */
        void *found = dlvsym(scopes[i], name, version);
        if (!function && found != wrapper)
            function = found;
        dlclose(scopes[i]);
    }
    loader_error_restore(pending_error);
    return function;
}

/* Exported only as NAME@libcupti.so.MAJOR, as the runtime's wrappers are; see exports.map. */
#define WRAPPER(name, major, parameters, ...)                                         \
    __asm__(".symver wrap_" #name "_" #major ", " #name "@libcupti.so." #major);      \
    EXPORT CUptiResult wrap_##name##_##major parameters;                              \
    CUptiResult wrap_##name##_##major parameters                                      \
    {                                                                                 \
        __typeof__(name) *real =                                                      \
            real_function(#name, "libcupti.so." #major, __builtin_return_address(0)); \
        return real ? __VA_ARGS__ : CUPTI_ERROR_NOT_INITIALIZED;                      \
    }

static CUptiResult register_buffers(__typeof__(cuptiActivityRegisterCallbacks) *real,
                                    CUpti_BuffersCallbackRequestFunc request,
                                    CUpti_BuffersCallbackCompleteFunc complete)
{
    if (session->has_cupti && real == cupti.cuptiActivityRegisterCallbacks && give_up_records())
        tell(REPORT_LOSS, "Another profiler in the program, such as torch.profiler, took CUPTI's "
                          "records, so there are no GPU times from then on. " REMEDY);
    return real(request, complete);
}

static CUptiResult finalize(__typeof__(cuptiFinalize) *real)
{
    if (session->has_cupti && real == cupti.cuptiFinalize) {
        give_up_records();
        session->gpu_times_explained = true;
        session->has_cupti = false;
        tell(REPORT_LOSS, "Another profiler in the program shut CUPTI down. From then on there are "
                          "no GPU times, and only "
                          "calls to a shared libcudart were seen. " REMEDY);
    }
    return real();
}

#define WRAPPERS(major)                                                                         \
    WRAPPER(cuptiSubscribe, major,                                                              \
            (CUpti_SubscriberHandle * handle, CUpti_CallbackFunc callback, void *data),         \
            note_subscription(real(handle, callback, data)))                                    \
    WRAPPER(cuptiActivityRegisterCallbacks, major,                                              \
            (CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc done), \
            register_buffers(real, request, done))                                              \
    WRAPPER(cuptiFinalize, major, (void), finalize(real))

WRAPPERS(12)
WRAPPERS(13)
WRAPPER(cuptiSubscribe_v2, 13,
        (CUpti_SubscriberHandle * handle, CUpti_CallbackFunc callback, void *data,
         CUpti_SubscriberParams *params),
        note_subscription(real(handle, callback, data, params)))
