#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <unistd.h>

#include "analysis/steps/steps.h"
#include "tracefile/writer.h"

/* A rank that launches one kernel `count` times. Returns its path, for g_free(). */
static char *write_rank(int rank, int64_t count)
{
    char *path = NULL;
    int fd = g_file_open_tmp("XXXXXX.cutrace", &path, NULL);
    struct catalog *catalog = catalog_new(SIZE_MAX);
    struct writer *writer = writer_new(1);
    string_id name = catalog_string(catalog, "cudaLaunchKernel", -1);

    writer_begin_segment(writer, fd, catalog);
    writer_add(writer, TABLE_PROCESS,
               &(struct process_row){catalog_string(catalog, path, -1), name, .rank = rank});
    for (int64_t i = 0; i < count; i++)
        writer_add(writer, TABLE_CALL, &(struct call_row){100 * i, 10, 1, name, .kernel = name});
    writer_add(writer, TABLE_END, &(struct end_row){100 * count, ENDING_EXIT});
    writer_flush(writer);
    writer_free(writer);
    catalog_free(catalog);
    close(fd);
    return path;
}

static void the_room_for_steps_goes_to_the_first_ranks(void **state G_GNUC_UNUSED)
{
    enum {
        MANY = STEPS_MAX - 150
    };
    g_autofree char *first = write_rank(0, 100);
    g_autofree char *second = write_rank(1, MANY);
    g_autofree char *third = write_rank(2, 100);
    g_autoptr(Run) run =
        run_open((char *[]){first, second, third, NULL}, &(struct selection){0}, NULL);

    unlink(first);
    unlink(second);
    unlink(third);
    assert_non_null(run);

    g_autoptr(Steps) steps = steps_find(run, NULL, NULL);
    assert_int_equal(steps->by_process[0].steps->len, 100);
    assert_int_equal(steps->by_process[1].steps->len, MANY);
    assert_int_equal(steps->by_process[2].steps->len, 50);
    assert_int_equal(steps->loop->count, 100);
    assert_true(steps->is_full);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_room_for_steps_goes_to_the_first_ranks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
