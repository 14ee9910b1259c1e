#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <unistd.h>

#include "analysis/sweep/sweep.h"
#include "tracefile/writer.h"

enum {
    KERNELS = 1500000,
    PROMPT_KERNELS = 100000,
    PERIOD = 1000,
    DURATION = 600,
    LATE_BY = 100,
};

/* The first kernels are each launched late, and then all the rest at once. Returns the path,
 * for g_free(). */
static char *write_deep_queue(int rank, int64_t kernels)
{
    char *path = NULL;
    int fd = g_file_open_tmp("XXXXXX.cutrace", &path, NULL);
    struct catalog *catalog = catalog_new(SIZE_MAX);
    struct writer *writer = writer_new(1);
    string_id name = catalog_string(catalog, "name", -1);
    string_id own_name = catalog_string(catalog, path, -1);

    writer_begin_segment(writer, fd, catalog);
    writer_add(writer, TABLE_PROCESS, &(struct process_row){own_name, name, .rank = rank});
    writer_add(writer, TABLE_DEVICE, &(struct device_row){.uuid = own_name});
    for (int64_t i = 0; i < kernels; i++)
        writer_add(writer, TABLE_GPU,
                   &(struct gpu_row){(i + 1) * PERIOD, DURATION, .kind = GPU_KERNEL, .name = name,
                                     .launch_call = name,
                                     .launch_start =
                                         MIN(i, PROMPT_KERNELS) * PERIOD + DURATION + LATE_BY});
    writer_add(writer, TABLE_END, &(struct end_row){(kernels + 1) * PERIOD, ENDING_EXIT});
    writer_flush(writer);
    writer_free(writer);
    catalog_free(catalog);
    close(fd);
    return path;
}

static void a_queue_too_deep_to_hold_is_still_broken_down_exactly(void **state G_GNUC_UNUSED)
{
    g_autofree char *path = write_deep_queue(-1, KERNELS);
    g_autoptr(Run) run = run_open((char *[]){path, NULL}, &(struct selection){0}, NULL);
    assert_non_null(run);
    g_autofree struct breakdown *breakdown = break_down(run);
    unlink(path);

    assert_int_equal(breakdown->total.count, KERNELS);
    assert_int_equal(breakdown->total.busy_ns, (int64_t)KERNELS * DURATION);
    assert_int_equal(breakdown->total.idle_ns, (int64_t)(KERNELS - 1) * (PERIOD - DURATION));
    assert_int_equal(breakdown->total.idle_by_cause[IDLE_STARVED], PROMPT_KERNELS * LATE_BY);
}

struct shard_sums {
    int64_t count, latest_start;
    bool is_out_of_order;
};

static void note_work(const struct work *work, int64_t alone_ns G_GNUC_UNUSED, void *data)
{
    struct shard_sums *sums = data;

    sums->is_out_of_order |= work->start <= sums->latest_start;
    sums->latest_start = work->start;
    sums->count++;
}

static void
each_shard_sees_its_own_work_once_though_their_merges_overflow(void **state G_GNUC_UNUSED)
{
    g_autofree char *first = write_deep_queue(0, KERNELS / 2);
    g_autofree char *second = write_deep_queue(1, KERNELS / 3);
    g_autoptr(Run) run = run_open((char *[]){first, second, NULL}, &(struct selection){0}, NULL);
    struct shard_sums sums[2] = {0};

    unlink(first);
    unlink(second);
    assert_non_null(run);
    assert_int_equal(sweep_shard_count(run), 2);
    g_free(sweep_run(
        run, &(struct sweep_observer){.ran = note_work, .shard_data = (void *[]){sums, sums + 1}}));

    assert_int_equal(sums[0].count, KERNELS / 2);
    assert_int_equal(sums[1].count, KERNELS / 3);
    assert_false(sums[0].is_out_of_order || sums[1].is_out_of_order);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_queue_too_deep_to_hold_is_still_broken_down_exactly),
        cmocka_unit_test(each_shard_sees_its_own_work_once_though_their_merges_overflow),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
