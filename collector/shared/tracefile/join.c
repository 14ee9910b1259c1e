#include "join.h"

enum {
    /* Of definitions, past the copier's limit. Even a copy, which is not awaited, may give a
     * record. */
    SPARE_BYTES = 4 << 20
};

struct launch {
    int64_t start, duration;
    uint32_t correlation;
    int32_t thread;
    uint32_t name, kernel, site; /* `name` is 0 in an unused entry */
    bool awaited, forgot_site;
};

struct join {
    struct launch *launches; /* by correlation id, modulo the capacity */
    uint64_t awaited_count;
    /* No awaited launch lies outside these ids. They wrap, as CUPTI's do. */
    uint32_t oldest, newest;
    bool any_awaited;
    uint32_t latest; /* the id that was added last */
};

struct join *join_new(void)
{
    struct join *join = g_new0(struct join, 1);

    join->launches = g_new0(struct launch, JOIN_CAPACITY);
    return join;
}

void join_free(struct join *join)
{
    if (join)
        g_free(join->launches);
    g_free(join);
}

static struct launch *entry_for(const struct join *join, uint32_t correlation)
{
    return &join->launches[correlation % JOIN_CAPACITY];
}

static void note_awaited(struct join *join, uint32_t correlation)
{
    if (!join->any_awaited || (int32_t)(correlation - join->oldest) < 0)
        join->oldest = correlation;
    if (!join->any_awaited || (int32_t)(correlation - join->newest) > 0)
        join->newest = correlation;
    if (join->newest - join->oldest >= JOIN_CAPACITY)
        join->oldest = join->newest - (JOIN_CAPACITY - 1);
    join->any_awaited = true;
    join->awaited_count++;
}

void join_add_launch(struct join *join, const struct call_row *call, bool awaited)
{
    *entry_for(join, call->correlation) = (struct launch){
        .start = call->start,
        .duration = call->duration,
        .correlation = call->correlation,
        .thread = (int32_t)call->thread,
        .name = call->name,
        .kernel = call->kernel,
        .site = call->site,
        .awaited = awaited,
    };
    join->latest = call->correlation;
    if (awaited)
        note_awaited(join, call->correlation);
}

bool join_match(struct join *join, struct gpu_row *work)
{
    struct launch *launch = entry_for(join, work->correlation);

    if (!launch->name || launch->correlation != (uint32_t)work->correlation)
        return false;
    work->launch_call = launch->name;
    work->launch_start = launch->start;
    work->launch_duration = launch->duration;
    work->launch_thread = launch->thread;
    work->site = launch->site;
    join->awaited_count -= launch->awaited;
    launch->awaited = false;
    return true;
}

uint64_t join_awaited_count(const struct join *join)
{
    return join->awaited_count;
}

bool join_oldest_awaited(struct join *join, struct call_row *call)
{
    for (; join->any_awaited; join->oldest++) {
        const struct launch *launch = entry_for(join, join->oldest);
        if (launch->awaited) {
            *call = (struct call_row){
                .start = launch->start,
                .duration = launch->duration,
                .thread = launch->thread,
                .name = launch->name,
                .kernel = launch->kernel,
                .site = launch->site,
            };
            return true;
        }
        join->any_awaited = join->oldest != join->newest;
    }
    return false;
}

bool join_forgot_site(const struct join *join, const struct gpu_row *work)
{
    return entry_for(join, work->correlation)->forgot_site;
}

/* Newest first. */
static void move_launches(struct join *join, struct catalog_copier *copier, bool awaited,
                          size_t limit)
{
    for (uint32_t age = 0; age < JOIN_CAPACITY; age++) {
        struct launch *launch = entry_for(join, join->latest - age);
        if (!launch->name || launch->awaited != awaited)
            continue;

        bool had_site = launch->site;
        catalog_copier_set_limit(copier, SIZE_MAX); /* calls have few names */
        launch->name = catalog_copy(copier, TABLE_STRING, launch->name);
        catalog_copier_set_limit(copier, limit);
        launch->kernel = catalog_copy(copier, TABLE_STRING, launch->kernel);
        launch->site = catalog_copy(copier, TABLE_SITE, launch->site);
        launch->forgot_site |= had_site && !launch->site;
    }
}

void join_move(struct join *join, struct catalog_copier *copier)
{
    size_t limit = catalog_copier_set_limit(copier, SIZE_MAX);

    move_launches(join, copier, true, MAX(limit, catalog_copier_bytes(copier) + SPARE_BYTES));
    move_launches(join, copier, false, catalog_copier_bytes(copier) + SPARE_BYTES);
    catalog_copier_set_limit(copier, limit);
}
