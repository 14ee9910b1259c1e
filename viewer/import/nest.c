#include "nest.h"

void nest_clear(struct nest *nest)
{
    g_free(nest->levels);
}

/* Makes the level that lies just past the top the new top. */
static void link_next_level(struct nest *nest)
{
    const struct level *parent = nest_top(nest);
    struct level *level = &nest->levels[nest->depth];

    level->scope.outer = parent->id; /* the same word as call.caller */
    level->id = catalog_intern(nest->catalog, nest->table, &level->scope);
    level->soonest_end = nest->depth ? MIN(level->end, parent->soonest_end) : level->end;
    nest->depth++;
}

void nest_open(struct nest *nest, const struct level *level)
{
    if (nest->depth == TRACE_MAX_DEPTH)
        return;
    if (nest->depth == nest->capacity) {
        nest->capacity = MAX(2 * nest->capacity, 2);
        nest->levels = g_renew(struct level, nest->levels, nest->capacity);
    }
    nest->levels[nest->depth] = *level;
    link_next_level(nest);
}

void nest_advance(struct nest *nest, const struct event *event)
{
    /* With times in whole microseconds, an instant at the very end of a range is still in it. */
    int64_t earliest_end = event->start + (event->duration > 0);
    size_t old_depth = nest->depth;

    while (nest->depth && nest_top(nest)->soonest_end < earliest_end)
        nest->depth--;
    for (size_t i = nest->depth; i < old_depth; i++) {
        if (nest->levels[i].end >= earliest_end) {
            nest->levels[nest->depth] = nest->levels[i];
            link_next_level(nest);
        }
    }
}
