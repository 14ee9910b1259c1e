/* The little data that device memory holds, under CUDA_SIM_SMALL_COPIES: enough for ranks to
 * compare sizes at start-up. Any kernel might have overwritten it, so after one all reads as 0. */
#include "driver.h"

#include <string.h>

enum {
    MAX_WRITES = 256 /* the oldest is forgotten */
};

struct write {
    CUdeviceptr address;
    size_t size;
    uint8_t bytes[];
};

static GQueue writes; /* oldest first */
static atomic_bool any_written;

static bool is_on_device(CUdeviceptr address)
{
    return place_of(address).kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
}

void read_contents(void *to, CUdeviceptr from, size_t bytes)
{
    if (!is_on_device(from)) {
        memcpy(to, GSIZE_TO_POINTER(from), bytes);
        return;
    }

    memset(to, 0, bytes);
    LOCK_MACHINE();
    for (const GList *item = writes.head; item; item = item->next) {
        const struct write *write = item->data;
        CUdeviceptr start = MAX(from, write->address);
        CUdeviceptr end = MIN(from + bytes, write->address + write->size);
        if (start < end)
            memcpy((uint8_t *)to + (start - from), write->bytes + (start - write->address),
                   end - start);
    }
}

void write_contents(CUdeviceptr to, const void *from, size_t bytes)
{
    if (!is_on_device(to)) {
        memcpy(GSIZE_TO_POINTER(to), from, bytes);
        return;
    }

    struct write *write = g_malloc(sizeof *write + bytes);
    *write = (struct write){to, bytes};
    memcpy(write->bytes, from, bytes);
    LOCK_MACHINE();
    g_queue_push_tail(&writes, write);
    if (writes.length > MAX_WRITES)
        g_free(g_queue_pop_head(&writes));
    any_written = true;
}

void copy_contents(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    if (!sim_moves_data(bytes))
        return;
    g_autofree void *data = g_malloc(bytes);
    read_contents(data, from, bytes);
    write_contents(to, data, bytes);
}

void forget_contents(void)
{
    if (!any_written)
        return;
    LOCK_MACHINE();
    g_queue_clear_full(&writes, g_free);
    any_written = false;
}
