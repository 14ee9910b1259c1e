#include "range.h"

#include "environment.h"
#include "send.h"
#include "window.h"

/* A start/end range carries its traits in the low bits of its id. */
enum {
    RANGE_RECORDED = TRIGGER_BITS + 1,
    TRAIT_SHIFT = 3,
    NO_LEVEL = -2
};

static bool send_opening(struct thread *thread, enum record_kind kind, uint64_t key,
                         const struct text *domain, const struct text *name)
{
    if (!(settings.options.trace & TRACE_NVTX))
        return false;

    int domain_slot = domain ? send_text(thread, domain, 0) : 0;
    int name_slot = domain_slot < 0 ? -1 : send_text(thread, name, domain_slot);
    struct range_record *record = name_slot < 0 ? NULL : send_reserve(thread, kind, sizeof *record);
    if (!record) {
        send_count_drop();
        return false;
    }
    record->key = key;
    record->name = name_slot;
    record->domain = domain_slot;
    send_commit(thread, &record->header, thread_ticks(thread));
    return true;
}

static unsigned open_range(struct thread *thread, enum record_kind kind, uint64_t key,
                           const struct text *domain, const struct text *name)
{
    unsigned triggers =
        window_range_opens(thread, name->bytes ? name->bytes : "", domain ? domain->bytes : "");
    return triggers | (send_opening(thread, kind, key, domain, name) ? RANGE_RECORDED : 0);
}

static void close_range(struct thread *thread, enum record_kind kind, uint64_t key, unsigned traits)
{
    uint32_t spare = kind == RECORD_RANGE_POP ? 0 : POP_RESERVE;
    struct range_record *record =
        traits & RANGE_RECORDED ? send_reserve_sparing(thread, kind, sizeof *record, spare) : NULL;

    if (record) {
        record->key = key;
        send_commit(thread, &record->header, thread_ticks(thread));
    } else if (traits & RANGE_RECORDED) {
        send_count_drop_anywhere();
    }
    if (traits & TRIGGER_BITS)
        window_range_closed(thread, traits & TRIGGER_BITS);
}

static struct pushed_range *innermost(struct pushed_ranges *open, const struct text *domain)
{
    for (unsigned i = open->count; i-- > 0;)
        if (open->ranges[i].domain == domain)
            return &open->ranges[i];
    return NULL;
}

static struct thread *enter_or_count_drop(void)
{
    struct thread *thread = thread_enter(NEED_RING);

    if (!thread)
        send_count_drop();
    return thread;
}

int range_push(const struct text *domain, const struct text *name)
{
    struct thread *thread = enter_or_count_drop();

    if (!thread)
        return NO_LEVEL;

    struct pushed_ranges *open = &thread->ranges;
    const struct pushed_range *outer = innermost(open, domain);
    int level = outer ? outer->level + 1 : 0;
    if (open->count == RANGE_MAX_DEPTH) {
        level += (int)open->excess++;
        send_count_drop();
    } else {
        unsigned traits = open_range(thread, RECORD_RANGE_PUSH, (uintptr_t)domain, domain, name);
        open->ranges[open->count++] = (struct pushed_range){domain, level, traits};
    }
    thread_leave(thread);
    return level;
}

int range_pop(const struct text *domain)
{
    struct thread *thread = thread_enter(NEED_RING);

    if (!thread)
        return NO_LEVEL;

    struct pushed_ranges *open = &thread->ranges;
    struct pushed_range *range = innermost(open, domain);
    int level = range ? range->level : -1;
    if (open->excess) {
        level += (int)open->excess--;
    } else if (range) {
        close_range(thread, RECORD_RANGE_POP, (uintptr_t)domain, range->traits);
        for (open->count--; range < open->ranges + open->count; range++)
            range[0] = range[1];
    }
    thread_leave(thread);
    return level;
}

bool range_is_recorded(const struct pushed_ranges *open)
{
    return open->count && !open->excess && open->ranges[open->count - 1].traits & RANGE_RECORDED;
}

uint64_t range_start(const struct text *domain, const struct text *name)
{
    static _Atomic uint64_t ranges_started;
    struct thread *thread = enter_or_count_drop();
    uint64_t key = ++ranges_started;

    if (!thread)
        return key << TRAIT_SHIFT;

    unsigned traits = open_range(thread, RECORD_RANGE_START, key, domain, name);
    thread_leave(thread);
    return key << TRAIT_SHIFT | traits;
}

void range_end(uint64_t id)
{
    struct thread *thread = thread_enter(NEED_RING);

    if (thread) {
        close_range(thread, RECORD_RANGE_END, id >> TRAIT_SHIFT, id % (1 << TRAIT_SHIFT));
        thread_leave(thread);
    } else if (id & RANGE_RECORDED) {
        send_count_drop_anywhere();
    }
}

void range_mark(const struct text *domain, const struct text *name)
{
    struct thread *thread = enter_or_count_drop();

    if (!thread)
        return;
    if (!thread->channel->holds)
        send_opening(thread, RECORD_MARK, 0, domain, name);
    thread_leave(thread);
}
