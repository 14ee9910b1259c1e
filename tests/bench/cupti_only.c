/* The least that any tool must do to time GPU work: it turns on CUPTI's records, and throws them
 * away. The driver loads it through CUDA_INJECTION64_PATH. */
#include <cupti.h>
#include <stdlib.h>

#define UNUSED __attribute__((unused))

static void give_buffer(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = malloc(*size = 1 << 20);
    *max_records = 0;
}

static void drop_buffer(UNUSED CUcontext context, UNUSED uint32_t stream, uint8_t *buffer,
                        UNUSED size_t size, UNUSED size_t used)
{
    free(buffer);
}

static void ignore_call(UNUSED void *user, UNUSED CUpti_CallbackDomain domain,
                        UNUSED CUpti_CallbackId id, UNUSED const void *data)
{
}

int InitializeInjection(void)
{
    CUpti_SubscriberHandle subscriber; /* claims CUPTI, and enables no callback */

    if (cuptiSubscribe(&subscriber, ignore_call, NULL) ||
        cuptiActivityRegisterCallbacks(give_buffer, drop_buffer) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET))
        abort(); /* or it would pass for a cheap client */
    return 1;
}
