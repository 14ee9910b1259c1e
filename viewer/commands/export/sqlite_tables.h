/* The tables of a Nsight Systems export, and a quick way to fill them. The first failure is kept,
 * and nothing is written after it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum sql_table {
    SQL_STRINGS,
    SQL_RUNTIME,
    SQL_KERNEL,
    SQL_MEMCPY,
    SQL_MEMSET,
    SQL_NVTX,
    SQL_CALLCHAINS,
    SQL_MEMORY,
    SQL_OVERHEAD,
    SQL_PROCESSES,
    SQL_THREADS,
    SQL_RANKS,
    SQL_GPUS,
    SQL_DEVICE_NUMBERS,
    SQL_SESSION_START,
    SQL_DIAGNOSTICS,
    SQL_ABOUT,
    SQL_COPY_KINDS,
    SQL_MEMORY_KINDS,
    SQL_SPANS,
    SQL_POLLS,
    SQL_WINDOWS,
    SQL_TABLES
};

struct sqlite_tables;

/* Creates them all in the empty file at `path`. */
struct sqlite_tables *tables_create(const char *path);

/* Frees it. The error gives only the cause. */
bool tables_finish(struct sqlite_tables *tables, GError **error);
bool tables_failed(const struct sqlite_tables *tables);

struct sql_value {
    bool present; /* else NULL */
    int64_t number;
    const char *text; /* instead, if set */
};

#define NUMBER(value) ((struct sql_value){true, (int64_t)(value), NULL})
#define NUMBER_IF(condition, value) ((struct sql_value){!!(condition), (int64_t)(value), NULL})
#define UNLESS_ZERO(value) NUMBER_IF(value, value)
#define TEXT(value) ((struct sql_value){true, 0, value})

/* A row's values go in the order of its table in sqlite_tables.c. Columns past them stay NULL. */
#define INSERT(tables, table, ...)                                  \
    tables_insert(tables, table, (struct sql_value[]){__VA_ARGS__}, \
                  sizeof((struct sql_value[]){__VA_ARGS__}) / sizeof(struct sql_value))
void tables_insert(struct sqlite_tables *tables, enum sql_table table,
                   const struct sql_value *values, size_t count);

/* The text's id in StringIds. Its address must mean this text for as long as `tables` lasts. */
struct sql_value tables_string(struct sqlite_tables *tables, const char *text);
