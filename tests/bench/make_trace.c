/* make_trace FILE EVENTS [marked|unmarked [RANK]]: a synthetic training run, for timing the viewer.
 * Each step has 1,000 launches of 200 kernels from 200 stacks, on two streams, with jitter. A
 * marked step is a range with ten more in it. A rank has a GPU of its own. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "tracefile/range_name.h"
#include "tracefile/writer.h"

enum {
    KERNELS = 200,
    DEPTH = 30,
    LAUNCHES_PER_RANGE = 100,
    RANGES_PER_STEP = 10,
    THREAD = 1
};

static struct catalog *catalog;
static struct writer *writer;
static string_id launch_name, kernel_names[KERNELS];
static site_id sites[KERNELS];
static int64_t host_time, stream_times[2], launches;
static bool is_marked;

static int64_t jitter(int bits)
{
    static uint64_t state = 1;

    state = state * UINT64_C(6364136223846793005) + 1;
    return (int64_t)(state >> (64 - bits));
}

static string_id numbered(const char *prefix, int number)
{
    g_autofree char *text = g_strdup_printf("%s%d", prefix, number);
    return catalog_string(catalog, text, -1);
}

static scope_id scope_of(scope_id outer, const char *name)
{
    struct scope_row scope = {outer, catalog_string(catalog, name, -1), 0, RANGE_PUSH_POP};
    return catalog_intern(catalog, TABLE_SCOPE, &scope);
}

static void define(void)
{
    launch_name = catalog_string(catalog, "cudaLaunchKernel", -1);
    for (int kernel = 0; kernel < KERNELS; kernel++) {
        struct site_row site = {.scope =
                                    is_marked ? scope_of(scope_of(0, "step {n}"), "layer") : 0};
        for (int depth = 0; depth < DEPTH; depth++) {
            struct frame_row frame = {.kind = FRAME_PYTHON,
                                      .function = numbered("function", depth),
                                      .file = catalog_string(catalog, "/src/model.py", -1),
                                      .line = 1 + kernel * depth / DEPTH};
            site.stack = catalog_push_frame(catalog, site.stack, &frame);
        }
        kernel_names[kernel] = numbered("kernel", kernel);
        sites[kernel] = catalog_intern(catalog, TABLE_SITE, &site);
    }
}

static void add_launch(void)
{
    int64_t kernel = launches++ % KERNELS, stream = kernel % 5 == 0;
    struct call_row call = {host_time,
                            3000 + jitter(10),
                            THREAD,
                            launch_name,
                            sites[kernel],
                            .correlation = launches,
                            .kernel = kernel_names[kernel]};
    struct gpu_row work = {
        .start = MAX(stream_times[stream], host_time + call.duration + 2000) + jitter(9),
        .duration = 2000 + 30 * kernel + jitter(8),
        .stream = 7 + stream,
        .kind = GPU_KERNEL,
        .name = call.kernel,
        .correlation = launches,
        .launch_call = launch_name,
        .launch_start = call.start,
        .launch_duration = call.duration,
        .launch_thread = THREAD,
        .site = call.site,
    };

    writer_add(writer, TABLE_CALL, &call);
    writer_add(writer, TABLE_GPU, &work);
    stream_times[stream] = work.start + work.duration;
    host_time += call.duration + 2000 + jitter(10);
}

static void add_range(const char *name, scope_id outer, int64_t start)
{
    struct range_row range = {start, host_time - start, THREAD, RANGE_PUSH_POP, .outer = outer};

    range_name_parse(catalog, name, &range);
    if (is_marked)
        writer_add(writer, TABLE_RANGE, &range);
    host_time += 100;
}

static void add_step(int64_t number)
{
    g_autofree char *name = g_strdup_printf("step %" G_GINT64_FORMAT, number);
    int64_t step_start = host_time++;

    for (int range = 0; range < RANGES_PER_STEP; range++) {
        int64_t start = host_time++;
        for (int i = 0; i < LAUNCHES_PER_RANGE; i++)
            add_launch();
        add_range("layer", scope_of(0, "step {n}"), start);
    }
    add_range(name, 0, step_start);
}

int main(int argc, char **argv)
{
    int fd = argc >= 3 ? open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0600) : -1;

    if (fd < 0) {
        fprintf(stderr, "usage: make_trace FILE EVENTS [marked|unmarked [RANK]]\n");
        return 2;
    }
    is_marked = argc < 4 || g_str_equal(argv[3], "marked");
    catalog = catalog_new(SIZE_MAX);
    writer = writer_new(1);
    define();

    string_id name = catalog_string(catalog, "synthetic", -1);
    int rank = argc > 4 ? (int)strtol(argv[4], NULL, 10) : -1;
    string_id own_name = rank < 0 ? name : numbered("rank", rank);
    for (int64_t step = 0, events = strtoll(argv[2], NULL, 10); 2 * launches < events; step++) {
        if (step == 0 || writer_segment_is_full(writer)) {
            writer_begin_segment(writer, fd, catalog);
            writer_add(writer, TABLE_PROCESS,
                       &(struct process_row){own_name, name, name, .pid = 2 + rank, .rank = rank,
                                             .source = SOURCE_RECORDED});
            writer_add(writer, TABLE_DEVICE,
                       &(struct device_row){.name = name, .uuid = rank < 0 ? 0 : own_name});
        }
        add_step(step);
    }
    writer_add(writer, TABLE_END,
               &(struct end_row){MAX(stream_times[0], stream_times[1]), ENDING_EXIT});
    writer_flush(writer);
    return writer_error(writer) != 0;
}
