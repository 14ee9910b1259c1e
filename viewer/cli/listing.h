/* From a tally to a sheet: what the reports that list sums by name have in common. */
#pragma once

#include "analysis/kernel_naming.h"
#include "base/stats.h"
#include "base/tally.h"
#include "cli/report.h"

enum {
    LISTING_SCREEN_ROWS = 30,
    LISTING_MAX_COLUMNS = 32
};

struct listed {
    struct tally_key key; /* of the "(other)" row: that text, then zeros */
    const void *value;
    bool is_other;
};

/* Finishes the tally and returns its rows, as struct listed, in the order of their keys, so that
 * ties always come out the same. The first `text_count` parts of a key are texts, or NULL. */
GArray *listing_rows(struct run *run, struct tally *tally, size_t text_count);

static inline const struct listed *listed_at(const GArray *rows, size_t index)
{
    return &g_array_index(rows, struct listed, index);
}

/* A number taken from a row's key, which the "(other)" row does not have. */
static inline struct cell listed_number(const struct listed *row, int64_t number)
{
    return row->is_other ? cell_none() : cell_int(number);
}

/* Begins a report's main sheet, with its first columns. */
struct sheet *listing_begin(const struct report_request *request, const char *sort);

/* Ends it, and if there were no rows tells people that there are no `what`. */
void listing_end(const struct report_request *request, struct sheet *sheet, size_t row_count,
                 const char *what);

/* For a report that leaves out GPU work whose launch is unknown. Says nothing if `count` is 0. */
void listing_warn_of_unknown_launches(struct run *run, int64_t count);

/* Names kernels as the request's modifiers say. */
struct kernel_naming *listing_kernel_naming(const struct report_request *request);

/* Durations or sizes, of which some may be only counted: polls, and work that lost its times. */
struct samples {
    struct stats stats;
    int64_t unmeasured_count;
};
extern const struct tally_type tally_of_samples;

static inline int64_t samples_count(const struct samples *samples)
{
    return samples->stats.count + samples->unmeasured_count;
}

/* Of rows whose values are struct samples. */
double listing_total(const GArray *rows);

static inline struct cell stats_cell(const struct stats *stats, struct cell cell)
{
    return stats->count ? cell : cell_none();
}

/* nsys's five statistics: Avg, Med, Min, Max and StdDev. */
// clang-format off
#define STATS_COLUMNS(key, unit, title, type, average_showing, showing) \
    {key "avg" unit, title "Avg", type, average_showing},               \
    {key "median" unit, title "Med", type, showing},                    \
    {key "min" unit, title "Min", type, showing},                       \
    {key "max" unit, title "Max", type, showing},                       \
    {key "stddev" unit, title "StdDev", type, showing}

#define STATS_CELLS(stats)                                    \
    stats_cell(stats, cell_real(stats_mean(stats))),          \
    stats_cell(stats, cell_real(stats_quantile(stats, 0.5))), \
    stats_cell(stats, cell_int((stats)->min)),                \
    stats_cell(stats, cell_int((stats)->max)),                \
    stats_cell(stats, cell_real(stats_stddev(stats)))

/* How most summaries begin: Time (%), Total Time, a count and the statistics. */
#define TIME_COLUMNS(count_title)                              \
    {"percent", "Time", COLUMN_PERCENT, SHOW_ALWAYS},          \
    {"total_ns", "Total Time", COLUMN_DURATION, SHOW_ALWAYS},  \
    {"count", count_title, COLUMN_COUNT, SHOW_ALWAYS},         \
    STATS_COLUMNS("", "_ns", "", COLUMN_DURATION, SHOW_ALWAYS, SHOW_IF_ROOM)

#define TIME_CELLS(samples, whole)                        \
    cell_real(percent_of((samples)->stats.total, whole)), \
    cell_int((samples)->stats.total),                     \
    cell_int(samples_count(samples)),                     \
    STATS_CELLS(&(samples)->stats)
// clang-format on
