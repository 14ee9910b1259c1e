/* The least that any profiler of kernels costs: CUPTI's activity records, counted and thrown away.
 * The driver loads this through CUDA_INJECTION64_PATH. The count goes to stderr at exit. With
 * CUPTI_ALONE_ONLY_KERNELS set, copies and memsets are not traced. */
#include <cupti.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BUFFER_BYTES = 1 << 20
};

static void *cupti;
static _Atomic long kernel_count, untimed_count;

#define CUPTI(function) ((__typeof__(function) *)dlsym(cupti, #function))

static void lend_buffer(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = malloc(BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *max_records = 0;
}

static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                        size_t used)
{
    __auto_type next_record = CUPTI(cuptiActivityGetNextRecord);
    CUpti_Activity *record = NULL;

    (void)context, (void)stream, (void)size;
    while (next_record(buffer, used, &record) == CUPTI_SUCCESS) {
        const CUpti_ActivityKernel9 *kernel = (const void *)record;
        if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            continue;
        kernel_count++;
        if (!kernel->start || kernel->end < kernel->start)
            untimed_count++;
    }
    free(buffer);
}

static void report(void)
{
    CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    fprintf(stderr, "CUPTI alone saw %ld kernels, %ld untimed\n", kernel_count, untimed_count);
}

/* A framework's own copy comes first. */
static void *open_cupti(void)
{
    void *library = dlopen("libcupti.so.12", RTLD_NOW | RTLD_NOLOAD);

    return library ? library : dlopen("libcupti.so.13", RTLD_NOW);
}

/* Subscribing claims CUPTI for one tool. No callback is enabled. */
static void never_called(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                         const void *details)
{
    (void)data, (void)domain, (void)id, (void)details;
}

int InitializeInjection(void)
{
    CUpti_SubscriberHandle subscriber;

    cupti = open_cupti();
    if (!cupti || CUPTI(cuptiSubscribe)(&subscriber, never_called, NULL) != CUPTI_SUCCESS ||
        CUPTI(cuptiActivityRegisterCallbacks)(lend_buffer, take_buffer) != CUPTI_SUCCESS)
        return 1;
    CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    if (!getenv("CUPTI_ALONE_ONLY_KERNELS")) {
        CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_MEMCPY);
        CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_MEMSET);
    }
    atexit(report);
    return 1;
}
