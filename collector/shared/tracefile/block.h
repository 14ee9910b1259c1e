/* A block on disk: a checksummed header, then one zstd frame that holds its columns. */
#pragma once

#include <glib.h>

#include "schema.h"

#define BLOCK_SYNC \
    "\x89"         \
    "CUTRACE"

enum {
    BLOCK_MAX_ROWS = 8192,
    BLOCK_MAX_BYTES = 8 << 20, /* packed or not */
};

/* Readers refuse more, so that their index of a file stays small. */
enum {
    SEGMENT_MAX_IDS = 1 << 24,
    FILE_MAX_SEGMENTS = 1 << 16,
    FILE_MAX_BLOCKS = 1 << 22,
    FILE_MAX_DEFINITIONS = 1 << 26,
};

struct block_header {
    char sync[8];
    uint16_t version;
    uint16_t table;
    uint32_t rows;
    int64_t first_time; /* event blocks: no start, end or launch lies outside these two */
    int64_t last_time;
    uint32_t segment;
    uint32_t sequence; /* within the segment */
    uint32_t first_id; /* definition blocks: the id of the first row */
    uint32_t raw_size;
    uint32_t packed_size;
    uint32_t checksum;
};

_Static_assert(sizeof(struct block_header) == 56, "the header is stored as it is");
_Static_assert(G_BYTE_ORDER == G_LITTLE_ENDIAN, "the header is stored as it is");

void block_header_seal(struct block_header *header);
bool block_header_is_sound(const struct block_header *header);
bool block_header_is_within_limits(const struct block_header *header);

/* The earliest and latest times that an event row mentions. */
static inline struct interval {
    int64_t first, last;
} event_extent(enum table table, const void *row)
{
    const struct event *event = row;
    const struct gpu_row *gpu = row;
    struct interval extent = {event->start, event->start + event->duration};

    if (table == TABLE_GPU && gpu->launch_call) {
        extent.first = MIN(extent.first, gpu->launch_start);
        extent.last = MAX(extent.last, gpu->launch_start + gpu->launch_duration);
    }
    return extent;
}
