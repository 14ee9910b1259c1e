/* The tables of a Parquet export, which docs/fleets.md describes, and the rows of one process. */
#pragma once

#include "cli/input.h"
#include "commands/export/parquet/writer.h"

enum fleet_table {
    FLEET_KERNELS,
    FLEET_COPIES,
    FLEET_CALLS,
    FLEET_RANGES,
    FLEET_COLLECTIVES,
    FLEET_STACKS,
    FLEET_STEPS,
    FLEET_FINDINGS,
    FLEET_GPUS,
    FLEET_PROCESSES,
    FLEET_TABLES
};

extern const char *const fleet_table_names[FLEET_TABLES];

/* Both take an input of one process, and a stream for each table. The first writes the tables up to
 * FLEET_STACKS. The second writes the rest, and comes last, since it tells what was missing. */
void fleet_write_events(struct input *input, FILE *const *streams);
void fleet_write_summaries(struct input *input, FILE *const *streams);

static inline union parquet_cell as_text(const char *text)
{
    return (union parquet_cell){.text = text};
}

static inline union parquet_cell as_number(int64_t number)
{
    return (union parquet_cell){.number = number};
}

static inline union parquet_cell as_number_if(bool is_known, int64_t number)
{
    return as_number(is_known ? number : PARQUET_NULL);
}

static inline union parquet_cell as_time(const struct run *run, int64_t time)
{
    return as_number(run->origin + time);
}

static inline union parquet_cell as_gpu(const struct run *run, int64_t device)
{
    int64_t number = run_device(run, device)->row.device;

    return as_number_if(number >= 0, number);
}

#define NUMBER(name)         \
    {                        \
        name, PARQUET_NUMBER \
    }
#define TEXT(name)         \
    {                      \
        name, PARQUET_TEXT \
    }
#define ADD_ROW(file, ...) parquet_add(file, (union parquet_cell[]){__VA_ARGS__})
