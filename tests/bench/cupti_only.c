/* The least that any tool must do to time GPU work: it turns on CUPTI's records, and throws them
 * away. The driver loads it through CUDA_INJECTION64_PATH. */
#include <cupti.h>
#include <stdlib.h>

static void give_buffer(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = malloc(*size = 1 << 20);
    *max_records = 0;
}

static void drop_buffer(__attribute__((unused)) CUcontext context,
                        __attribute__((unused)) uint32_t stream, uint8_t *buffer,
                        __attribute__((unused)) size_t size, __attribute__((unused)) size_t used)
{
    free(buffer);
}

int InitializeInjection(void)
{
    if (cuptiActivityRegisterCallbacks(give_buffer, drop_buffer) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET))
        abort(); /* or it would pass for a cheap client */
    return 1;
}
