/* Reads a trace file, trusting nothing in it.
 *
 * Opening lists the blocks. Loading a segment's definitions puts them in the caller's catalog, and
 * from then on any thread can decode the segment's other blocks, with the catalog's ids in them. */
#pragma once

#include "block.h"
#include "catalog.h"
#include "column_reader.h"

#define TRACE_ERROR g_quark_from_static_string("cutrace-trace")

enum trace_error {
    TRACE_ERROR_EMPTY,
    TRACE_ERROR_FOREIGN,
    TRACE_ERROR_NEWER,
    TRACE_ERROR_DAMAGED,
    TRACE_ERROR_TOO_LARGE, /* past a limit in docs/internals/trace-format.md */
};

struct trace_block {
    uint64_t offset; /* of its zstd frame */
    int64_t first_time, last_time;
    uint32_t segment; /* an index into the file's segments */
    uint32_t rows, first_id, raw_size, packed_size;
    uint16_t table; /* one that this version knows */
};

struct trace_segment {
    uint32_t number; /* counted from 0 over all of the process's files */
    size_t first_block, block_count;
    GArray *ids[DEFINITIONS_END]; /* once loaded: the catalog's id for each of the segment's */
};

struct trace_file {
    char *path;
    int fd;
    GArray *blocks;   /* struct trace_block, in file order */
    GArray *segments; /* struct trace_segment */
    bool whole;       /* ends with an end block and nothing else */
    bool live;        /* still being written */
    bool has_unknown_tables;
    uint64_t damage; /* places where blocks are unreadable or missing, a cut tail aside */
};

/* Whether these first bytes of a file are a trace's. */
bool trace_has_signature(const void *bytes, size_t size);

/* Errors name the file. A cut or damaged file opens if it has one sound block. */
struct trace_file *trace_file_open(const char *path, GError **error);
void trace_file_close(struct trace_file *file);

/* The same blocks with no segment loaded, so as to read them into another catalog. */
struct trace_file *trace_file_copy(const struct trace_file *file, GError **error);

/* One thread's buffers for decoding. */
struct decoder;

struct decoder *decoder_new(void);
void decoder_free(struct decoder *decoder);

/* Returns the number of blocks that proved damaged; references to their rows will read as 0. */
size_t trace_load_definitions(struct trace_file *file, size_t index, struct decoder *decoder,
                              struct catalog *catalog);

/* Decodes a block, other than a definition's, into room for `block->rows` rows. False if it is
 * damaged. In event rows every duration is at least 0, and every time lies within the block's.
 * Enumerations and flags come as they are stored: see schema_keep_known_rows(). */
bool trace_read_block(const struct trace_file *file, const struct trace_block *block,
                      struct decoder *decoder, void *rows);

/* The same a tile at a time, for a caller that has more to do to each row or wants fewer columns.
 * It holds the decoder until the last tile. */
struct block_reader {
    bool is_damaged; /* then it gives no more rows */
    const struct trace_block *block;
    struct column_reader columns;
};

void block_reader_open(struct block_reader *reader, const struct trace_file *file,
                       const struct trace_block *block, struct decoder *decoder, column_set wanted);

/* As column_reader_next(). Times, kinds and flags come even if they are not wanted. */
size_t block_reader_next(struct block_reader *reader, void *rows);

/* Those that schema_keep_known_rows() looks at. */
column_set kind_and_flag_columns(enum table table);

/* trace_read_block() for block `index` of a segment that need not be loaded, and stays as it is.
 * Only the definitions that precede the block are read, into `catalog`. */
bool trace_peek_block(const struct trace_file *file, size_t index, struct decoder *decoder,
                      struct catalog *catalog, void *rows);
