/* The event tables of an export, and what its readers share. */
#pragma once

#include "capture.h"
#include "nsys_table.h"

struct nsys {
    struct database database;
    struct capture *capture;
    GHashTable *processes;    /* by pid; only those with CUDA or NVTX events */
    GHashTable *stacks;       /* stack ids, by callchain */
    GHashTable *backtraces;   /* stack ids, by process and correlation id */
    GHashTable *domains;      /* string ids, by process and NVTX domain */
    GHashTable *stream_kinds; /* by process and stream */
    bool too_many_processes;
};

void nsys_read_events(struct nsys *nsys);

/* Whether nsys_read_events() reads it. */
bool nsys_reads_table(const char *table);

/* A globalTid or globalPid packs both. */
static inline int64_t nsys_pid(int64_t global_id)
{
    return (int64_t)((uint64_t)global_id >> 24 & 0xffffff);
}

static inline int64_t nsys_thread(int64_t global_id)
{
    return global_id & 0xffffff;
}

static inline struct capture_process *nsys_find_process(const struct nsys *nsys, int64_t pid)
{
    return g_hash_table_lookup(nsys->processes, GINT_TO_POINTER(pid));
}

static inline bool column_is_null(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL;
}

static inline const char *column_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

static inline string_id nsys_string(const struct nsys *nsys, sqlite3_stmt *row, int column)
{
    return catalog_string(nsys->capture->catalog, column_text(row, column), -1);
}
