/* The collector: drains one process's lanes into its trace. All of it runs on one thread, apart
 * from the symbolizer. Each part keeps its own state and has, where it needs them:
 *
 *   PART_restate()  writes again what a new segment needs in order to stand alone
 *   PART_move()     carries its ids over to a new catalog, which is how memory stays bounded */
#pragma once

#include "channel/channel.h"
#include "tracefile/writer.h"

struct collector {
    struct channel *channel;
    struct process_info process; /* a private copy, with every text terminated */
    const struct options *options;
    struct catalog *catalog;
    struct writer *writer;
    bool has_news;         /* rows were added since the last checkpoint */
    int64_t now;           /* when the current pass over the lanes began */
    int64_t drained_until; /* all records before this have been handled */
    int64_t last_checkpoint;
    enum ending ending; /* set once the program has run its exit handlers */
    size_t live_catalog_bytes;

    struct tick_clock *clock;
    struct lanes *lanes;
    struct ranges *ranges;
    struct work *work;
    struct allocations *allocations;
    struct windows *windows;
    struct facts *facts;
    struct symbols *symbols;
    struct output *output;
};

/* `channel_bytes` is the size of the mapping. NULL, with an error for the user, if there can be no
 * trace. */
struct collector *collector_new(struct channel *channel, size_t channel_bytes, GError **error);
void collector_free(struct collector *collector);

enum pass_result {
    PASS_IDLE,
    PASS_CAUGHT_UP,
    PASS_BEHIND, /* there is more to drain */
};

/* Drains what has been sent, and does whatever is due. */
enum pass_result collector_pass(struct collector *collector);

/* Writes everything known, and what is in progress. With an `ending`, the file is then whole. */
void collector_checkpoint(struct collector *collector, enum ending ending);

/* Why the trace cannot be written any further, or NULL. */
const char *collector_failure(struct collector *collector);

static inline void collector_write(struct collector *collector, enum table table, const void *row)
{
    writer_add(collector->writer, table, row);
    collector->has_news = true;
}

static inline string_id collector_string(struct collector *collector, const char *text)
{
    return catalog_string(collector->catalog, text, -1);
}
