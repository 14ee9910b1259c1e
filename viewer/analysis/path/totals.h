/* Sums of a critical path's pieces, by what they are and where in the code. */
#pragma once

#include "analysis/attribution/attribution.h"
#include "analysis/path/walk.h"
#include "base/tally.h"

struct path_totals {
    int64_t total_ns;
    int64_t by_part[PATH_PARTS];
    int64_t *by_process;
    struct tally *by_node;
};

void path_totals_init(struct path_totals *totals, const struct run *run);
void path_totals_clear(struct path_totals *totals);
typedef struct path_totals PathTotals;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PathTotals, path_totals_clear)

/* A path_visitor, whose data are the totals. */
void path_totals_add(const struct path_piece *piece, void *data);

/* Pieces of one kind at one site. */
struct path_entry {
    enum path_part part;
    const char *name;   /* of the GPU work, call or delay; NULL for host code between calls */
    bool ends_at_range; /* such code leads to a range's edge or a step's, and later to the site */
    const char *range;  /* that it was then in, or NULL */
    struct launch_place place;
    int64_t count, total_ns;
};

/* Finishes the totals, and returns their struct path_entry. */
GArray *path_entries(struct path_totals *totals, const struct run *run);

/* Entries that share a name and a line of the user's code. */
struct path_row {
    enum path_part part;
    const char *name;
    const struct user_line *line; /* these three may be NULL */
    const char *range, *operator;
    int64_t total_ns;
};

/* Finishes the totals, and returns their struct path_row, longest first. */
GArray *path_rows(struct path_totals *totals, const struct run *run,
                  struct attribution *attribution);
