/* The client's buffers. A record takes its place in one at launch, and the buffer is withheld
 * until all its work has ended. So records come late, and buffers overtake one another. */
#include "tool.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

enum {
    LANES = 8, /* threads share this many open buffers, when each should have its own */
    WORKER_PERIOD_US = 5000,
    CUPTI_12_9 = 27,
};

struct buffer {
    uint8_t *memory;
    size_t size, used;
    size_t records_left;
    GArray *ends; /* when each record's work ends */
    uint64_t ready_at;
    GStringChunk *names; /* if names are to die with the buffer */
};

/* `delivery_lock` is held over completion callbacks and taken first; `lock` over requests. */
static GMutex lock, delivery_lock;
static GCond buffer_filled;
static struct buffer *open_buffers[LANES];
static GQueue full_buffers;

static CUpti_BuffersCallbackRequestFunc _Atomic request_buffer;
static CUpti_BuffersCallbackCompleteFunc _Atomic complete_buffer;
static const struct buffer_options *options;
static __thread bool requesting, completing;

bool buffers_registered(void)
{
    return request_buffer;
}

bool buffers_requesting(void)
{
    return requesting;
}

bool buffers_completing(void)
{
    return completing;
}

static struct buffer *buffer_request(void)
{
    struct buffer buffer = {0};
    requesting = true;
    CALL_CLIENT(request_buffer(&buffer.memory, &buffer.size, &buffer.records_left));
    requesting = false;

    if (!buffer.memory) {
        sim_require(tool_version() >= CUPTI_12_9, "declining a buffer crashes CUPTI before 12.9");
        return NULL;
    }
    sim_require((uintptr_t)buffer.memory % 8 == 0, "activity buffers must be aligned to 8 bytes");
    sim_require(buffer.size >= sizeof(union record), "an activity buffer must hold a record");
    if (!buffer.records_left)
        buffer.records_left = SIZE_MAX;
    buffer.ends = g_array_new(false, false, sizeof(uint64_t));
    buffer.names = options->transient_names ? g_string_chunk_new(1024) : NULL;
    return g_memdup2(&buffer, sizeof buffer);
}

static void buffer_add(struct buffer *buffer, const union record *record, uint64_t ready_at)
{
    static const union record zeroes;
    size_t size = record_size(record->header.kind);
    union record *place = (union record *)(buffer->memory + buffer->used);
    sim_require(!options->zeroed || memcmp(buffer->memory + buffer->used, &zeroes, size) == 0,
                "with ZEROED_OUT_ACTIVITY_BUFFER set, buffers must be handed over zeroed");

    memcpy(place, record, size);
    if (buffer->names && record->header.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL &&
        record->kernel.name)
        place->kernel.name = g_string_chunk_insert_const(buffer->names, record->kernel.name);
    buffer->used += size;
    buffer->records_left--;
    buffer->ready_at = MAX(buffer->ready_at, ready_at);
    g_array_append_val(buffer->ends, ready_at);
}

static struct buffer **lane_of_thread(void)
{
    static unsigned threads_seen;
    static __thread unsigned number;
    if (!number)
        number = ++threads_seen;
    return &open_buffers[options->per_thread ? number % LANES : 0];
}

bool buffers_append(const union record *record, uint64_t ready_at)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    struct buffer **lane = lane_of_thread();
    if (*lane && (!(*lane)->records_left ||
                  (*lane)->size - (*lane)->used < record_size(record->header.kind))) {
        g_queue_push_tail(&full_buffers, g_steal_pointer(lane));
        g_cond_signal(&buffer_filled);
    }
    if (!*lane)
        *lane = buffer_request();
    if (*lane)
        buffer_add(*lane, record, ready_at);
    return *lane;
}

static union record *next_record(const struct buffer *buffer, union record *previous)
{
    CUpti_Activity *record = (CUpti_Activity *)previous;
    return cuptiActivityGetNextRecord(buffer->memory, buffer->used, &record)
               ? NULL
               : (union record *)record;
}

/* Kernels, copies and memsets keep their times and context at the same offsets. */
#define SAME_OFFSET(type, field) (offsetof(type, field) == offsetof(CUpti_ActivityMemcpy6, field))
G_STATIC_ASSERT(SAME_OFFSET(CUpti_ActivityKernel10, start) &&
                SAME_OFFSET(CUpti_ActivityKernel10, end));
G_STATIC_ASSERT(SAME_OFFSET(CUpti_ActivityMemset4, end) &&
                SAME_OFFSET(CUpti_ActivityMemset4, contextId));
G_STATIC_ASSERT(SAME_OFFSET(CUpti_ActivityMemcpyPtoP4, end) &&
                SAME_OFFSET(CUpti_ActivityMemcpyPtoP4, contextId));

static void lose_times(union record *record)
{
    record->copy.start = record->copy.end = 0;
}

/* Takes the times from work that has not ended, and counts what the client is about to get. */
static void buffer_seal(struct buffer *buffer, uint64_t now)
{
    const uint64_t *end = (const uint64_t *)buffer->ends->data;
    uint64_t delivered = 0, untimed = 0, timed_ns = 0;
    for (union record *record = NULL; (record = next_record(buffer, record)); end++) {
        if (!record_is_of_operation(record))
            continue;
        if (*end > now)
            lose_times(record);
        delivered++;
        if (record->copy.start < record->copy.end)
            timed_ns += record->copy.end - record->copy.start;
        else
            untimed++;
    }
    driver->records->delivered += delivered;
    driver->records->untimed += untimed;
    driver->records->timed_ns += timed_ns;
}

static void buffer_deliver(struct buffer *buffer, uint64_t now)
{
    buffer_seal(buffer, now);
    completing = true;
    CALL_CLIENT(complete_buffer(NULL, 0, buffer->memory, buffer->size, buffer->used));
    completing = false;

    g_clear_pointer(&buffer->names, g_string_chunk_free);
    g_array_unref(buffer->ends);
    g_free(buffer);
}

/* Removes the buffers that are ready by `time`, and returns them newest first. */
static GSList *take_ready(uint64_t time, bool open_ones_too)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    GSList *ready = NULL;
    for (guint left = full_buffers.length; left; left--) {
        struct buffer *buffer = g_queue_pop_head(&full_buffers);
        if (buffer->ready_at <= time)
            ready = g_slist_prepend(ready, buffer);
        else
            g_queue_push_tail(&full_buffers, buffer);
    }
    for (int i = 0; open_ones_too && i < LANES; i++) {
        if (open_buffers[i] && open_buffers[i]->ready_at <= time)
            ready = g_slist_prepend(ready, g_steal_pointer(&open_buffers[i]));
    }
    return ready;
}

static void deliver(bool open_ones_too, bool unfinished_too)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&delivery_lock);
    uint64_t now = sim_now();
    g_autoptr(GSList) ready = take_ready(unfinished_too ? NEVER : now, open_ones_too);
    for (GSList *item = ready; item; item = item->next)
        buffer_deliver(item->data, now);
}

void buffers_flush(bool forced)
{
    deliver(true, forced);
}

static void wait_for_full_buffer(void)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    while (!full_buffers.length)
        g_cond_wait(&buffer_filled, &lock);
}

static void *deliver_full_buffers(void *unused G_GNUC_UNUSED)
{
    for (;;) {
        wait_for_full_buffer();
        g_usleep(WORKER_PERIOD_US);
        if (tool_is_finalized())
            return NULL;
        deliver(false, false);
    }
}

static void start_worker(void)
{
    sigset_t all, original;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &original);
    pthread_t worker;
    if (pthread_create(&worker, NULL, deliver_full_buffers, NULL) == 0)
        pthread_detach(worker); /* without one, flushes still deliver */
    pthread_sigmask(SIG_SETMASK, &original, NULL);
}

void buffers_register(CUpti_BuffersCallbackRequestFunc request,
                      CUpti_BuffersCallbackCompleteFunc complete,
                      const struct buffer_options *new_options)
{
    if (request_buffer && request_buffer != request)
        tool_note_other_client();
    options = new_options;
    complete_buffer = complete;
    if (!atomic_exchange(&request_buffer, request))
        start_worker();
}

static void buffer_lose_context(gpointer buffer, gpointer context)
{
    for (union record *record = NULL; buffer && (record = next_record(buffer, record));) {
        CUpti_ActivityKind kind = record->header.kind;
        if (!record_is_of_operation(record))
            continue;
        uint32_t owner = kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? record->kernel.contextId
                                                                       : record->copy.contextId;
        if (owner == *(uint32_t *)context)
            lose_times(record);
    }
}

void buffers_lose_context(uint32_t context)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    g_queue_foreach(&full_buffers, buffer_lose_context, &context);
    for (int i = 0; i < LANES; i++)
        buffer_lose_context(open_buffers[i], &context);
}
