#include "analysis/memory/growth.h"

#include <glib.h>

enum {
    FEWEST_RISES = 4,
    FEWEST_RISES_IN_SIZE = 8,
};

static int64_t late_step(int64_t last_step)
{
    return last_step - (last_step + 3) / 4;
}

void growth_note(struct growth *growth, int64_t step, int64_t last_step, struct memory_amount held)
{
    if (!step)
        growth->first = held;
    if (step <= late_step(last_step))
        growth->late_bytes = held.bytes;
    if (step && held.bytes > growth->highest) {
        if (growth->rise_count++) {
            growth->longest_pause = MAX(growth->longest_pause, step - growth->last_rise);
        } else {
            growth->first_rise = step;
            growth->first_rise_bytes = held.bytes;
        }
        growth->last_rise = step;
    }
    growth->highest = MAX(growth->highest, held.bytes);
    growth->last = held;
}

/* Batches of varying size set new records too, but not at every step, nor with more tensors. */
static bool piles_up(const struct growth *growth, int64_t last_step, bool needs_more_tensors)
{
    if (2 * (growth->last.count - growth->first.count) >= growth->rise_count)
        return growth->rise_count >= FEWEST_RISES;
    return !needs_more_tensors && growth->rise_count >= FEWEST_RISES_IN_SIZE &&
           10 * growth->rise_count >= 9 * last_step;
}

int64_t growth_per_step(const struct growth *growth, int64_t last_step, bool needs_more_tensors)
{
    if (!piles_up(growth, last_step, needs_more_tensors))
        return 0;

    int64_t rate =
        (growth->highest - growth->first_rise_bytes) / (growth->last_rise - growth->first_rise);
    int64_t late_steps = last_step - late_step(last_step);
    bool has_stopped = last_step - growth->last_rise >= growth->longest_pause;
    bool has_slowed = (growth->last.bytes - growth->late_bytes) / late_steps < rate / 2;

    return has_stopped || has_slowed ? 0 : rate;
}
