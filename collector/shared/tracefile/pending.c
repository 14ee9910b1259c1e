#include "pending.h"

#include <string.h>

#include "columns.h"
#include "row_order.h"

struct pending_column {
    int64_t given;  /* in the first row */
    int64_t stored; /* the same, or the id of its copy */
    int64_t *cells; /* NULL until it has varied in some block */
    uint32_t number;
    uint32_t refers_to; /* a table */
};

struct pending_rows {
    enum table table;
    size_t count;
    struct interval extent;
    /* Those that vary in this block come last. */
    struct pending_column columns[SCHEMA_MAX_COLUMNS], *first_varying, *end;
};

struct pending_rows *pending_new(enum table table)
{
    const struct schema *schema = schema_of(table);
    struct pending_rows *pending = g_new0(struct pending_rows, 1);

    pending->table = table;
    pending->end = pending->columns + schema->columns;
    for (unsigned number = 0; number < schema->columns; number++)
        pending->columns[number].number = number;
    for (const struct reference *ref = schema->references; ref->table; ref++)
        pending->columns[ref->column].refers_to = ref->table;
    return pending;
}

void pending_free(struct pending_rows *pending)
{
    for (size_t i = 0; pending && i < SCHEMA_MAX_COLUMNS; i++)
        g_free(pending->columns[i].cells);
    g_free(pending);
}

bool pending_is_empty(const struct pending_rows *pending)
{
    return !pending->count;
}

static inline int64_t stored_form(const struct pending_column *column, const int64_t *row,
                                  struct catalog_copier *copier)
{
    int64_t cell = row[column->number];

    return column->refers_to && copier ? catalog_copy(copier, column->refers_to, cell) : cell;
}

__attribute__((noinline)) static void begin_block(struct pending_rows *pending, const int64_t *row,
                                                  struct catalog_copier *copier)
{
    pending->first_varying = pending->end;
    pending->extent = (struct interval){INT64_MAX, INT64_MIN};
    for (struct pending_column *column = pending->columns; column < pending->end; column++) {
        column->given = row[column->number];
        column->stored = stored_form(column, row, copier);
    }
}

static void let_vary(struct pending_rows *pending, struct pending_column *constant)
{
    struct pending_column column = *constant;

    if (!column.cells)
        column.cells = g_new(int64_t, BLOCK_MAX_ROWS);
    for (size_t row = 0; row < pending->count; row++)
        column.cells[row] = column.stored;
    *constant = *--pending->first_varying;
    *pending->first_varying = column;
}

__attribute__((noinline)) static void notice_changes(struct pending_rows *pending,
                                                     const int64_t *row)
{
    for (size_t i = pending->first_varying - pending->columns; i-- > 0;)
        if (row[pending->columns[i].number] != pending->columns[i].given)
            let_vary(pending, &pending->columns[i]);
}

static inline bool changes_a_constant(const struct pending_rows *pending, const int64_t *row)
{
    int64_t difference = 0;

#pragma GCC unroll 4
    for (const struct pending_column *column = pending->columns; column < pending->first_varying;
         column++)
        difference |= row[column->number] ^ column->given;
    return difference;
}

size_t pending_add(struct pending_rows *pending, const void *row, struct catalog_copier *copier)
{
    const int64_t *cells = row;
    size_t count = pending->count;

    if (G_UNLIKELY(!count))
        begin_block(pending, cells, copier);
    else if (G_UNLIKELY(changes_a_constant(pending, cells)))
        notice_changes(pending, cells);
    for (const struct pending_column *column = pending->first_varying, *end = pending->end;
         column < end; column++)
        column->cells[count] = stored_form(column, cells, copier);
    if (table_is_event(pending->table)) {
        struct interval extent = event_extent(pending->table, row);
        pending->extent.first = MIN(pending->extent.first, extent.first);
        pending->extent.last = MAX(pending->extent.last, extent.last);
    }
    return pending->count = count + 1;
}

static void sort_events(struct pending_rows *pending, int64_t *const *varying)
{
    unsigned lane = schema_of(pending->table)->lane;
    uint16_t order[BLOCK_MAX_ROWS];
    int64_t unsorted[BLOCK_MAX_ROWS];

    if (!order_by_lane_and_start(lane ? varying[lane] : NULL, varying[0], pending->count, order))
        return;
    for (struct pending_column *column = pending->first_varying; column < pending->end; column++) {
        memcpy(unsorted, column->cells, pending->count * sizeof *unsorted);
        for (size_t row = 0; row < pending->count; row++)
            column->cells[row] = unsorted[order[row]];
    }
}

static bool is_start_column(enum table table, size_t number)
{
    return (table_is_event(table) && number == 0) ||
           (table == TABLE_GPU &&
            number * sizeof(int64_t) == offsetof(struct gpu_row, launch_start));
}

struct block_header pending_encode(struct pending_rows *pending, GByteArray *out,
                                   GArray *plane_starts)
{
    struct block_header header = {.table = pending->table, .rows = pending->count};
    int64_t *varying[SCHEMA_MAX_COLUMNS] = {0}, constant[SCHEMA_MAX_COLUMNS] = {0};
    size_t width = pending->end - pending->columns;

    for (const struct pending_column *column = pending->columns; column < pending->end; column++) {
        constant[column->number] = column->stored;
        varying[column->number] = column >= pending->first_varying ? column->cells : NULL;
    }
    if (table_is_event(pending->table)) {
        header.first_time = pending->extent.first;
        header.last_time = pending->extent.last;
        sort_events(pending, varying);
    }
    for (size_t number = 0; number < width; number++) {
        if (varying[number])
            column_encode(number, varying[number],
                          is_start_column(pending->table, number) ? varying[number + 1] : NULL,
                          pending->count, out, plane_starts);
        else
            column_encode_constant(number, constant[number], out);
    }
    pending->count = 0;
    return header;
}
