#include "tick_clock.h"

#include <glib.h>

#include "channel/channel.h"

bool counter_is_trusted(void)
{
    g_autofree char *source = NULL;

    return g_file_get_contents("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                               &source, NULL, NULL) &&
           (g_str_equal(source, "tsc\n") || g_str_equal(source, "arch_sys_counter\n"));
}

/* Keeps the tightest of a few tries, since one may be interrupted between its reads. */
static struct tick_mark read_both(bool ticks_are_raw)
{
    uint64_t tightest = UINT64_MAX;
    struct tick_mark mark = {0};

    for (int attempt = 0; attempt < 3; attempt++) {
        uint64_t before = read_ticks(ticks_are_raw);
        int64_t ns = clock_ns(CLOCK_MONOTONIC);
        uint64_t after = read_ticks(ticks_are_raw);
        if (after - before <= tightest) {
            tightest = after - before;
            mark = (struct tick_mark){ticks_are_raw ? before + tightest / 2 : (uint64_t)ns, ns, 1};
        }
    }
    return mark;
}

struct tick_clock *tick_clock_new(bool ticks_are_raw)
{
    struct tick_clock *clock = g_new0(struct tick_clock, 1);

    clock->ticks_are_raw = ticks_are_raw;
    clock->first = clock->recent[clock->count++] = read_both(ticks_are_raw);
    return clock;
}

void tick_clock_free(struct tick_clock *clock)
{
    g_free(clock);
}

static const struct tick_mark *mark_at(const struct tick_clock *clock, uint64_t index)
{
    return &clock->recent[index % TICK_MARKS];
}

static double rate_between(const struct tick_mark *earlier, const struct tick_mark *later)
{
    return (double)(later->ns - earlier->ns) / (double)(later->ticks - earlier->ticks);
}

uint64_t tick_clock_mark(struct tick_clock *clock, int64_t *ns)
{
    const struct tick_mark *last = mark_at(clock, clock->count - 1);
    struct tick_mark mark = read_both(clock->ticks_are_raw);

    *ns = mark.ns;
    if (mark.ticks < last->ticks) { /* the counter was reset, as by a suspend */
        clock->count = clock->span_ticks = 0;
        clock->first = clock->recent[clock->count++] = mark;
    } else if (mark.ticks > last->ticks) {
        mark.rate = rate_between(last, &mark);
        clock->recent[clock->count++ % TICK_MARKS] = mark;
    }
    return mark.ticks;
}

int64_t tick_clock_search(struct tick_clock *clock, uint64_t ticks)
{
    uint64_t low = clock->count > TICK_MARKS ? clock->count - TICK_MARKS : 0,
             high = clock->count - 1;
    const struct tick_mark *oldest = mark_at(clock, low), *latest = mark_at(clock, high);

    if (ticks >= latest->ticks)
        return latest->ns;
    if (ticks <= clock->first.ticks)
        return clock->first.ns;
    if (ticks <= oldest->ticks)
        return ns_before_mark(oldest, rate_between(&clock->first, oldest), ticks);
    for (uint64_t middle = high - 1; high - low > 1; middle = low + (high - low) / 2)
        *(mark_at(clock, middle)->ticks < ticks ? &low : &high) = middle;
    clock->span_end = *mark_at(clock, high);
    clock->span_ticks = clock->span_end.ticks - mark_at(clock, low)->ticks;
    return ns_before_mark(&clock->span_end, clock->span_end.rate, ticks);
}
