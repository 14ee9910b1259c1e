#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <unistd.h>

#include "analysis/sweep/breakdown.h"
#include "tracefile/writer.h"

enum {
    KERNELS = 1500000,
    PROMPT_KERNELS = 100000,
    PERIOD = 1000,
    DURATION = 600,
    LATE_BY = 100,
};

/* The first kernels are each launched late, and then all the rest at once. */
static void write_deep_queue(int fd)
{
    struct catalog *catalog = catalog_new(SIZE_MAX);
    struct writer *writer = writer_new(1);
    string_id name = catalog_string(catalog, "name", -1);

    writer_begin_segment(writer, fd, catalog);
    writer_add(writer, TABLE_PROCESS, &(struct process_row){.id = name, .rank = -1});
    for (int64_t i = 0; i < KERNELS; i++)
        writer_add(writer, TABLE_GPU,
                   &(struct gpu_row){(i + 1) * PERIOD, DURATION, .kind = GPU_KERNEL, .name = name,
                                     .launch_call = name,
                                     .launch_start =
                                         MIN(i, PROMPT_KERNELS) * PERIOD + DURATION + LATE_BY});
    writer_add(writer, TABLE_END, &(struct end_row){(int64_t)(KERNELS + 1) * PERIOD, ENDING_EXIT});
    writer_flush(writer);
    writer_free(writer);
    catalog_free(catalog);
}

static void a_queue_too_deep_to_hold_is_still_broken_down_exactly(void **state G_GNUC_UNUSED)
{
    g_autofree char *path = NULL;
    int fd = g_file_open_tmp("XXXXXX.cutrace", &path, NULL);

    write_deep_queue(fd);
    close(fd);
    g_autoptr(Run) run = run_open((char *[]){path, NULL}, &(struct selection){0}, NULL);
    assert_non_null(run);
    g_autofree struct breakdown *breakdown = break_down(run);
    unlink(path);

    assert_int_equal(breakdown->total.count, KERNELS);
    assert_int_equal(breakdown->total.busy_ns, (int64_t)KERNELS * DURATION);
    assert_int_equal(breakdown->total.idle_ns, (int64_t)(KERNELS - 1) * (PERIOD - DURATION));
    assert_int_equal(breakdown->total.idle_by_cause[IDLE_STARVED], PROMPT_KERNELS * LATE_BY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_queue_too_deep_to_hold_is_still_broken_down_exactly),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
