#include "schema.h"

#include <string.h>

#define COLUMN(row, field) (offsetof(struct row##_row, field) / sizeof(int64_t))
#define ROW(row) .name = #row, .columns = sizeof(struct row##_row) / sizeof(int64_t)

/* clang-format off */
#define REF(row, field, table) {COLUMN(row, field), TABLE_##table}
#define KINDS(row, field, last) .known.kind_column = COLUMN(row, field), .known.last_kind = (last)
#define FLAGS(row, last) .known.flags_column = COLUMN(row, flags), .known.last_flag = (last)

#define CALL_SCHEMA {ROW(call), .lane = COLUMN(call, thread), .references = {                      \
    REF(call, name, STRING), REF(call, site, SITE), REF(call, kernel, STRING),                     \
    REF(call, shape, SHAPE)}, FLAGS(call, CALL_CAPTURED)}

#define RANGE_SCHEMA {ROW(range), .lane = COLUMN(range, thread), .references = {                   \
    REF(range, name, STRING), REF(range, domain, STRING), REF(range, outer, SCOPE),                \
    REF(range, inputs, INPUTS), REF(range, pattern, STRING), REF(range, collective, COLLECTIVE),   \
    REF(range, site, SITE)}, KINDS(range, style, RANGE_OVERHEAD), FLAGS(range, RANGE_IS_BACKWARD)}

#define MEMORY_SCHEMA {ROW(memory), .references = {REF(memory, site, SITE)},                       \
    FLAGS(memory, MEMORY_HAS_TOTALS)}

static const struct schema schemas[TABLES_END] = {
    [TABLE_STRING] = {.name = "string"},
    [TABLE_MODULE] = {ROW(module), .references = {
        REF(module, path, STRING), REF(module, build_id, STRING)}},
    [TABLE_FRAME] = {ROW(frame), .references = {
        REF(frame, module, MODULE), REF(frame, function, STRING), REF(frame, file, STRING)}},
    [TABLE_STACK] = {ROW(stack), .references = {
        REF(stack, caller, STACK), REF(stack, frame, FRAME)}},
    [TABLE_SCOPE] = {ROW(scope), .references = {
        REF(scope, outer, SCOPE), REF(scope, name, STRING), REF(scope, domain, STRING)}},
    [TABLE_SITE] = {ROW(site), .references = {
        REF(site, scope, SCOPE), REF(site, stack, STACK), REF(site, waiter, SITE),
        REF(site, forward, SITE)}},
    [TABLE_SHAPE] = {ROW(shape)},
    [TABLE_INPUTS] = {ROW(inputs), .references = {
        REF(inputs, dims, STRING), REF(inputs, types, STRING), REF(inputs, values, STRING)}},
    [TABLE_COLLECTIVE] = {ROW(collective), .references = {
        REF(collective, kind, STRING), REF(collective, element_type, STRING),
        REF(collective, group, STRING), REF(collective, group_ranks, STRING)}},
    [TABLE_PRODUCT] = {ROW(product)},

    [TABLE_PROCESS] = {ROW(process), .references = {
        REF(process, id, STRING), REF(process, run, STRING), REF(process, command, STRING),
        REF(process, host, STRING), REF(process, clock, STRING), REF(process, writer, STRING),
        REF(process, python_version, STRING)}},
    [TABLE_DEVICE] = {ROW(device), .references = {
        REF(device, name, STRING), REF(device, uuid, STRING)}},
    [TABLE_THREAD] = {ROW(thread), .references = {REF(thread, name, STRING)}},
    [TABLE_SYMBOL] = {ROW(symbol), .references = {
        REF(symbol, frame, FRAME), REF(symbol, function, STRING), REF(symbol, file, STRING)}},
    [TABLE_NOTE] = {ROW(note), .references = {REF(note, text, STRING)}},
    [TABLE_END] = {ROW(end)},

    [TABLE_CALL] = CALL_SCHEMA,
    [TABLE_GPU] = {ROW(gpu), .lane = COLUMN(gpu, stream), .references = {
        REF(gpu, name, STRING), REF(gpu, shape, SHAPE), REF(gpu, launch_call, STRING),
        REF(gpu, site, SITE), REF(gpu, capture_site, SITE), REF(gpu, collective, COLLECTIVE),
        REF(gpu, product, PRODUCT)}, KINDS(gpu, kind, GPU_MEMSET), FLAGS(gpu, GPU_UNTIMED)},
    [TABLE_RANGE] = RANGE_SCHEMA,
    [TABLE_MEMORY] = MEMORY_SCHEMA,
    [TABLE_POLL] = {ROW(poll), .references = {REF(poll, name, STRING), REF(poll, site, SITE)}},
    [TABLE_WINDOW] = {ROW(window)},
    [TABLE_OPEN_CALL] = CALL_SCHEMA,
    [TABLE_OPEN_RANGE] = RANGE_SCHEMA,
    [TABLE_CHECKPOINT] = {ROW(checkpoint), .references = {
        REF(checkpoint, awaited_call, STRING), REF(checkpoint, awaited_kernel, STRING),
        REF(checkpoint, awaited_site, SITE)}},
    [TABLE_TENSOR] = MEMORY_SCHEMA,
    [TABLE_SAMPLE] = {ROW(sample), .lane = COLUMN(sample, thread), .references = {
        REF(sample, site, SITE), REF(sample, holder_site, SITE)},
        KINDS(sample, state, SAMPLE_BLOCKED)},
    [TABLE_LOAD] = {ROW(load)},
};
/* clang-format on */

_Static_assert(sizeof(struct gpu_row) <= SCHEMA_MAX_COLUMNS * sizeof(int64_t) &&
                   sizeof(struct range_row) <= SCHEMA_MAX_COLUMNS * sizeof(int64_t),
               "the widest rows fit a scratch row");

const struct schema *schema_of(unsigned table)
{
    return table < TABLES_END && schemas[table].name ? &schemas[table] : NULL;
}

static inline bool is_known(const uint64_t *row, struct known_values known)
{
    return (!known.flags_column || row[known.flags_column] < 2 * (uint64_t)known.last_flag) &&
           (!known.kind_column || row[known.kind_column] - 1 < known.last_kind);
}

size_t schema_keep_known_rows(enum table table, void *rows, size_t count)
{
    const struct known_values known = schemas[table].known;
    size_t width = schemas[table].columns, kept = 0;
    uint64_t *cells = rows;

    while (kept < count && is_known(cells + kept * width, known))
        kept++;
    for (size_t i = kept + 1; i < count; i++)
        if (is_known(cells + i * width, known))
            memcpy(cells + kept++ * width, cells + i * width, width * sizeof *cells);
    return kept;
}
