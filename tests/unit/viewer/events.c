#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <glib/gstdio.h>
#include <unistd.h>

#include "run/range_replay.h"
#include "tracefile/writer.h"

struct fixture {
    struct catalog *catalog;
    struct writer *writer;
    char *path;
    int fd;
    struct run *run;
};

static int begin_trace(void **state)
{
    struct fixture *trace = *state = g_new0(struct fixture, 1);

    trace->catalog = catalog_new(SIZE_MAX);
    trace->writer = writer_new(1);
    trace->fd = g_file_open_tmp(NULL, &trace->path, NULL);
    writer_begin_segment(trace->writer, trace->fd, trace->catalog);
    writer_add(trace->writer, TABLE_PROCESS, &(struct process_row){.source = SOURCE_RECORDED});
    return 0;
}

static struct run *open_trace(struct fixture *trace, const struct selection *selection)
{
    writer_add(trace->writer, TABLE_END, &(struct end_row){.ending = ENDING_EXIT});
    writer_flush(trace->writer);
    trace->run = run_open((char *[]){trace->path, NULL}, selection, NULL);
    assert_non_null(trace->run);
    return trace->run;
}

static int remove_trace(void **state)
{
    struct fixture *trace = *state;

    run_close(trace->run);
    writer_free(trace->writer);
    catalog_free(trace->catalog);
    close(trace->fd);
    g_unlink(trace->path);
    g_free(trace->path);
    g_free(trace);
    return 0;
}

/* Every block spans the whole run, and together they are larger than the cursor's budget. */
static void blocks_that_all_overlap_merge_in_order(void **state)
{
    enum {
        BLOCKS = 90
    };
    struct fixture *trace = *state;
    int64_t expected = 0;

    for (int block = 0; block < BLOCKS; block++)
        for (int i = 0; i < BLOCK_MAX_ROWS; i++)
            writer_add(trace->writer, TABLE_GPU,
                       &(struct gpu_row){
                           .start = i * BLOCKS + block, .stream = i % 3, .kind = GPU_KERNEL});

    g_autoptr(Cursor) cursor = cursor_open(open_trace(trace, &(struct selection){0}),
                                           &(struct query){.events = GPU_EVENTS});
    for (const struct item *item; (item = cursor_next(cursor)); expected++)
        assert_int_equal(item->gpu->start, expected);
    assert_int_equal(expected, BLOCKS * BLOCK_MAX_ROWS);
    assert_null(cursor_next(cursor));
}

static void add_range(struct fixture *trace, const char *name, int64_t thread, int64_t start,
                      int64_t duration)
{
    struct range_row range = {start, duration, thread, RANGE_PUSH_POP,
                              .name = catalog_string(trace->catalog, name, -1)};
    writer_add(trace->writer, TABLE_RANGE, &range);
}

static void add_kernel(struct fixture *trace, int64_t thread, int64_t launch, int64_t start,
                       int64_t waiter_thread)
{
    struct site_row site = {.waiter_thread = waiter_thread};
    struct gpu_row work = {
        .start = start,
        .duration = 1,
        .kind = GPU_KERNEL,
        .launch_call = catalog_string(trace->catalog, "cudaLaunchKernel", -1),
        .launch_start = launch,
        .launch_thread = thread,
        .site = catalog_intern(trace->catalog, TABLE_SITE, &site),
    };
    writer_add(trace->writer, TABLE_GPU, &work);
}

static void count_closed(G_GNUC_UNUSED struct range_instance *instance, void *count)
{
    ++*(int *)count;
}

static void launches_find_their_ranges_even_before_the_selected_time(void **state)
{
    struct fixture *trace = *state;
    g_autoptr(GString) found = g_string_new(NULL);
    int closed = 0;

    add_range(trace, "inner", 1, 10, 5);
    add_range(trace, "outer", 1, 10, 50);
    add_range(trace, "worker", 2, 20, 10);
    add_kernel(trace, 1, 10, 1004, 0);
    add_kernel(trace, 1, 15, 1003, 0);
    add_kernel(trace, 2, 25, 1002, 1);
    add_kernel(trace, 2, 40, 1001, 0);

    struct run *run = open_trace(trace, &(struct selection){.from = "1us"});
    struct query query = {.events = GPU_EVENTS, .context = RANGE_EVENTS, .gpu_by_launch = true};
    g_autoptr(Cursor) cursor = cursor_open(run, &query);
    struct range_replay *replay = range_replay_new(run, 0, count_closed, &closed);
    for (const struct item *item; (item = cursor_next(cursor));) {
        if (item->table == TABLE_RANGE) {
            range_replay_add(replay, item);
            continue;
        }
        const GPtrArray *around = range_replay_around(replay, item);
        for (guint i = 0; i < around->len; i++)
            g_string_append_printf(
                found, "%s ", run_text(run, ((struct range_instance *)around->pdata[i])->row.name));
        g_string_append(found, "| ");
    }
    range_replay_free(replay);
    assert_string_equal(found->str, "outer inner | outer | outer worker | | ");
    assert_int_equal(closed, 3);
}

static void dwarf_symbols_supersede_elf_ones(void **state)
{
    struct fixture *trace = *state;
    struct frame_row native = {.kind = FRAME_NATIVE, .offset = 64};
    frame_id frame = catalog_intern(trace->catalog, TABLE_FRAME, &native);
    const struct symbol_row symbols[] = {
        {frame, SYMBOL_ELF, .line = 1},
        {frame, SYMBOL_DWARF, .line = 2},
        {frame, SYMBOL_DWARF, .depth = 1, .line = 3},
        {frame, SYMBOL_ELF, .line = 4},
    };
    size_t count;

    for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++)
        writer_add(trace->writer, TABLE_SYMBOL, &symbols[i]);

    const struct symbol_row *chain =
        run_symbols(open_trace(trace, &(struct selection){0}), 1, &count);
    assert_int_equal(count, 2);
    assert_int_equal(chain[0].line, 2);
    assert_int_equal(chain[1].line, 3);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin_trace, remove_trace)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(blocks_that_all_overlap_merge_in_order),
        TEST(launches_find_their_ranges_even_before_the_selected_time),
        TEST(dwarf_symbols_supersede_elf_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
