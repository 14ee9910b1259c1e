/* The five reports that sum GPU work by name. */
#include "cli/listing.h"
#include "run/events.h"

enum {
    KERNELS = 1 << GPU_KERNEL,
    MEMORY_OPERATIONS = 1 << GPU_MEMCPY | 1 << GPU_MEMSET,
    ALL_MODIFIERS = MODIFIER_BASE | MODIFIER_MANGLED | MODIFIER_NVTX_NAME,
};

/* The parts of a key. */
enum {
    NAME,
    RANGE,
    GRID, /* or, without the launch's shape, the kind of work */
    BLOCK
};

struct variant {
    unsigned kinds;
    bool by_shape, of_bytes;
    const char *what;
};

struct gpu_pass {
    const struct run *run;
    struct variant variant;
    struct kernel_naming *naming;
    struct tally *tally;
};

/* CUDA allows 31 bits for x, and 16 each for y and z. */
static int64_t pack_extent(const int64_t extent[3])
{
    return (extent[0] & INT32_MAX) << 32 | (extent[1] & UINT16_MAX) << 16 |
           (extent[2] & UINT16_MAX);
}

static char *format_extent(int64_t packed, enum document_format format)
{
    int width = format == FORMAT_CSV ? 4 : 1; /* as nsys pads them */

    return packed ? g_strdup_printf("%*d %*d %*d", width, (int)(packed >> 32), width,
                                    (uint16_t)(packed >> 16), width, (uint16_t)packed)
                  : NULL;
}

static void sum_batch(const struct batch *batch, void *data)
{
    const struct gpu_pass *pass = data;

    for (const struct gpu_row *work = batch->gpu; work < batch->gpu + batch->count; work++) {
        if (!(pass->variant.kinds & 1U << work->kind))
            continue;

        struct tally_key key = *TALLY_KEY(kernel_naming_name(pass->naming, work),
                                          kernel_naming_range(pass->naming, work), work->kind);
        if (pass->variant.by_shape) {
            const struct shape_row *shape = catalog_shape(pass->run->catalog, work->shape);
            key.part[GRID].number = pack_extent(shape->grid);
            key.part[BLOCK].number = pack_extent(shape->block);
        }

        struct samples *samples = tally_at(pass->tally, batch->worker, &key);
        if (pass->variant.of_bytes)
            stats_add(&samples->stats, work->bytes);
        else if (gpu_is_timed(work))
            stats_add(&samples->stats, work->duration);
        else
            samples->unmeasured_count++;
    }
}

static void add_row(struct sheet *sheet, const struct gpu_pass *pass, const struct listed *row,
                    double whole, enum document_format format)
{
    const struct samples *samples = row->value;
    const struct tally_key *key = &row->key;
    struct cell name =
        cell_text(kernel_naming_join(pass->naming, key->part[RANGE].text, key->part[NAME].text));

    if (pass->variant.of_bytes) {
        sheet_add(sheet,
                  (struct cell[]){cell_int(samples->stats.total), cell_int(samples->stats.count),
                                  STATS_CELLS(&samples->stats), name});
    } else if (pass->variant.by_shape) {
        g_autofree char *grid = format_extent(key->part[GRID].number, format);
        g_autofree char *block = format_extent(key->part[BLOCK].number, format);
        sheet_add(sheet, (struct cell[]){TIME_CELLS(samples, whole), cell_text(grid),
                                         cell_text(block), name});
    } else if (pass->variant.kinds == (KERNELS | MEMORY_OPERATIONS)) {
        const char *category = key->part[GRID].number == GPU_KERNEL ? "CUDA_KERNEL" : "MEMORY_OPER";
        sheet_add(sheet, (struct cell[]){TIME_CELLS(samples, whole),
                                         cell_text(row->is_other ? NULL : category), name});
    } else {
        sheet_add(sheet, (struct cell[]){TIME_CELLS(samples, whole), name});
    }
}

static bool write_sums(const struct report_request *request, struct variant variant)
{
    struct run *run = request->run;
    g_autoptr(KernelNaming) naming = listing_kernel_naming(request);
    g_autoptr(Tally) tally = tally_new(&tally_of_samples, TALLY_CAP, run->workers);
    struct gpu_pass pass = {run, variant, naming, tally};

    run_scan(run, &(struct query){.events = GPU_EVENTS}, sum_batch, &pass);

    g_autoptr(GArray) rows = listing_rows(run, tally, 2);
    double whole = listing_total(rows);
    struct sheet *sheet = listing_begin(request, variant.of_bytes ? "total_bytes" : "total_ns");
    for (guint i = 0; i < rows->len; i++)
        add_row(sheet, &pass, listed_at(rows, i), whole, request->document->format);
    listing_end(request, sheet, rows->len, variant.what);
    return true;
}

static bool write_kernels(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    return write_sums(request, (struct variant){KERNELS, .what = "GPU records of kernels"});
}

static const struct column kernel_columns[] = {
    TIME_COLUMNS("Instances"),
    {"name", "Name", COLUMN_SYMBOL, SHOW_ALWAYS},
    {0},
};

static const struct report cuda_gpu_kern_sum = {
    .name = "cuda_gpu_kern_sum",
    .summary = "GPU time by kernel",
    .group = REPORTS_NSYS,
    .order = 20,
    .modifiers = ALL_MODIFIERS,
    .columns = {kernel_columns},
    .write = write_kernels,
};
REGISTER_REPORT(cuda_gpu_kern_sum);

static bool write_shapes(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    return write_sums(
        request, (struct variant){KERNELS, .by_shape = true, .what = "GPU records of kernels"});
}

static const struct column shape_columns[] = {
    TIME_COLUMNS("Instances"),
    {"grid", "GridXYZ", COLUMN_TEXT, SHOW_ALWAYS},
    {"block", "BlockXYZ", COLUMN_TEXT, SHOW_ALWAYS},
    {"name", "Name", COLUMN_SYMBOL, SHOW_ALWAYS},
    {0},
};

static const struct report cuda_gpu_kern_gb_sum = {
    .name = "cuda_gpu_kern_gb_sum",
    .summary = "GPU time by kernel, grid and block",
    .group = REPORTS_NSYS,
    .order = 21,
    .modifiers = ALL_MODIFIERS,
    .columns = {shape_columns},
    .write = write_shapes,
};
REGISTER_REPORT(cuda_gpu_kern_gb_sum);

static bool write_copy_times(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    return write_sums(
        request, (struct variant){MEMORY_OPERATIONS, .what = "GPU records of copies or memsets"});
}

static const struct column copy_time_columns[] = {
    TIME_COLUMNS("Count"),
    {"name", "Operation", COLUMN_TEXT, SHOW_ALWAYS},
    {0},
};

static const struct report cuda_gpu_mem_time_sum = {
    .name = "cuda_gpu_mem_time_sum",
    .summary = "GPU time of copies and memsets",
    .group = REPORTS_NSYS,
    .order = 22,
    .columns = {copy_time_columns},
    .write = write_copy_times,
};
REGISTER_REPORT(cuda_gpu_mem_time_sum);

static bool write_copy_sizes(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    return write_sums(request, (struct variant){MEMORY_OPERATIONS, .of_bytes = true,
                                                .what = "GPU records of copies or memsets"});
}

static const struct column copy_size_columns[] = {
    {"total_bytes", "Total", COLUMN_BYTES, SHOW_ALWAYS},
    {"count", "Count", COLUMN_COUNT, SHOW_ALWAYS},
    STATS_COLUMNS("", "_bytes", "", COLUMN_BYTES, SHOW_ALWAYS, SHOW_IF_ROOM),
    {"name", "Operation", COLUMN_TEXT, SHOW_ALWAYS},
    {0},
};

static const struct report cuda_gpu_mem_size_sum = {
    .name = "cuda_gpu_mem_size_sum",
    .summary = "Sizes of copies and memsets",
    .group = REPORTS_NSYS,
    .order = 23,
    .columns = {copy_size_columns},
    .write = write_copy_sizes,
};
REGISTER_REPORT(cuda_gpu_mem_size_sum);

static bool write_all_work(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    return write_sums(request,
                      (struct variant){KERNELS | MEMORY_OPERATIONS, .what = "GPU records"});
}

static const struct column work_columns[] = {
    TIME_COLUMNS("Instances"),
    {"category", "Category", COLUMN_TEXT, SHOW_IF_ROOM},
    {"name", "Operation", COLUMN_SYMBOL, SHOW_ALWAYS},
    {0},
};

static const struct report cuda_gpu_sum = {
    .name = "cuda_gpu_sum",
    .summary = "GPU time of kernels, copies and memsets",
    .group = REPORTS_NSYS,
    .order = 24,
    .modifiers = ALL_MODIFIERS,
    .columns = {work_columns},
    .write = write_all_work,
};
REGISTER_REPORT(cuda_gpu_sum);
