/* The two reports with a row for each event. They stream, unless --sort is given. */
#include <inttypes.h>

#include "cli/listing.h"
#include "run/events.h"

static bool add_call(struct sheet *sheet, const struct run *run, const struct item *item)
{
    const struct call_row *call = item->call;
    string_id thread_name = process_thread_name(item->process, call->thread);

    return sheet_add(sheet,
                     (struct cell[]){
                         cell_int(call->start),
                         cell_int(call->duration),
                         cell_text(run_text(run, call->name)),
                         cell_int_if(!source_is_framework(item->process->row.source), call->result),
                         cell_int_if(call->correlation, call->correlation),
                         cell_int(item->process->row.pid),
                         cell_int(call->thread),
                         cell_none(),
                         cell_text(run_text_or_null(run, thread_name)),
                     });
}

static bool write_calls(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    g_autoptr(Cursor) cursor = cursor_open(request->run, &(struct query){.events = CALL_EVENTS});
    struct sheet *sheet = listing_begin(request, NULL);
    size_t count = 0;

    for (const struct item *item;
         (item = cursor_next(cursor)) && add_call(sheet, request->run, item);)
        count++;
    listing_end(request, sheet, count, "CUDA calls");
    return true;
}

static const struct column call_columns[] = {
    {"start_ns", "Start", COLUMN_TIME, SHOW_ALWAYS},
    {"duration_ns", "Duration", COLUMN_DURATION, SHOW_ALWAYS},
    {"name", "Name", COLUMN_TEXT, SHOW_ALWAYS},
    {"result", "Result", COLUMN_ID, SHOW_ALWAYS},
    {"correlation", "CorrID", COLUMN_ID, SHOW_IF_ROOM},
    {"pid", "Pid", COLUMN_ID, SHOW_IF_ROOM},
    {"tid", "Tid", COLUMN_ID, SHOW_ALWAYS},
    {"thread_priority", "T-Pri", COLUMN_ID, SHOW_NEVER},
    {"thread_name", "Thread Name", COLUMN_TEXT, SHOW_IF_ROOM},
    {0},
};

static const struct report cuda_api_trace = {
    .name = "cuda_api_trace",
    .summary = "Every CUDA call, in order",
    .group = REPORTS_NSYS,
    .order = 50,
    .columns = {call_columns},
    .write = write_calls,
};
REGISTER_REPORT(cuda_api_trace);

struct gpu_listing {
    const struct run *run;
    struct sheet *sheet;
    struct kernel_naming *naming;
    GString *device;
};

/* "NVIDIA H200 (0)", with the process's own number. */
static const char *device_text(const struct gpu_listing *listing, const struct item *item)
{
    string_id model = run_device(listing->run, item->gpu->device)->row.name;

    g_string_printf(listing->device, "%s (%" PRId64 ")",
                    model ? run_text(listing->run, model) : "GPU",
                    process_device_number(item->process, item->gpu->device));
    return listing->device->str;
}

static bool add_work(const struct gpu_listing *listing, const struct item *item)
{
    const struct gpu_row *work = item->gpu;
    const struct shape_row *shape = catalog_shape(listing->run->catalog, work->shape);
    bool is_kernel = work->kind == GPU_KERNEL, is_copy = work->kind == GPU_MEMCPY;
    bool has_shape = is_kernel && shape->grid[0];
    /* nsys lists the memory that a memset fills as its source. */
    const char *source = memory_kind_name(is_copy ? shape->source_kind : shape->target_kind);
    const char *name =
        kernel_naming_join(listing->naming, kernel_naming_range(listing->naming, work),
                           kernel_naming_name(listing->naming, work));

    return sheet_add(listing->sheet,
                     (struct cell[]){
                         cell_int_if(gpu_is_timed(work), work->start),
                         cell_int_if(gpu_is_timed(work), work->duration),
                         cell_int_if(work->correlation, work->correlation),
                         cell_int_if(has_shape, shape->grid[0]),
                         cell_int_if(has_shape, shape->grid[1]),
                         cell_int_if(has_shape, shape->grid[2]),
                         cell_int_if(has_shape, shape->block[0]),
                         cell_int_if(has_shape, shape->block[1]),
                         cell_int_if(has_shape, shape->block[2]),
                         cell_int_if(has_shape, shape->registers),
                         cell_int_if(has_shape, shape->static_shared),
                         cell_int_if(has_shape, shape->dynamic_shared),
                         cell_int_if(!is_kernel, work->bytes),
                         is_kernel ? cell_none() : cell_real(1e9 * work->bytes / work->duration),
                         cell_text(is_kernel ? NULL : source),
                         cell_text(is_copy ? memory_kind_name(shape->target_kind) : NULL),
                         cell_text(device_text(listing, item)),
                         cell_int(work->context),
                         cell_none(),
                         cell_int(work->stream),
                         cell_text(name),
                     });
}

static bool write_work(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    g_autoptr(Cursor) cursor = cursor_open(request->run, &(struct query){.events = GPU_EVENTS});
    g_autoptr(KernelNaming) naming = listing_kernel_naming(request);
    g_autoptr(GString) device = g_string_new(NULL);
    struct gpu_listing listing = {request->run, listing_begin(request, NULL), naming, device};
    size_t count = 0;

    for (const struct item *item; (item = cursor_next(cursor)) && add_work(&listing, item);)
        count++;
    listing_end(request, listing.sheet, count, "GPU records");
    return true;
}

static const struct column work_columns[] = {
    {"start_ns", "Start", COLUMN_TIME, SHOW_ALWAYS},
    {"duration_ns", "Duration", COLUMN_DURATION, SHOW_ALWAYS},
    {"correlation", "CorrId", COLUMN_ID, SHOW_IF_ROOM},
    {"grid_x", "GrdX", COLUMN_ID, SHOW_IF_ROOM},
    {"grid_y", "GrdY", COLUMN_ID, SHOW_IF_ROOM},
    {"grid_z", "GrdZ", COLUMN_ID, SHOW_IF_ROOM},
    {"block_x", "BlkX", COLUMN_ID, SHOW_IF_ROOM},
    {"block_y", "BlkY", COLUMN_ID, SHOW_IF_ROOM},
    {"block_z", "BlkZ", COLUMN_ID, SHOW_IF_ROOM},
    {"registers", "Reg/Trd", COLUMN_ID, SHOW_IF_ROOM},
    {"static_shared_bytes", "StcSMem", COLUMN_BYTES, SHOW_IF_ROOM},
    {"dynamic_shared_bytes", "DymSMem", COLUMN_BYTES, SHOW_IF_ROOM},
    {"bytes", "Bytes", COLUMN_BYTES, SHOW_ALWAYS},
    {"bytes_per_second", "Throughput", COLUMN_RATE, SHOW_IF_ROOM},
    {"source_kind", "SrcMemKd", COLUMN_TEXT, SHOW_IF_ROOM},
    {"target_kind", "DstMemKd", COLUMN_TEXT, SHOW_IF_ROOM},
    {"device", "Device", COLUMN_TEXT, SHOW_IF_ROOM},
    {"context", "Ctx", COLUMN_ID, SHOW_IF_ROOM},
    {"green_context", "GreenCtx", COLUMN_ID, SHOW_NEVER},
    {"stream", "Strm", COLUMN_ID, SHOW_ALWAYS},
    {"name", "Name", COLUMN_SYMBOL, SHOW_ALWAYS},
    {0},
};

static const struct report cuda_gpu_trace = {
    .name = "cuda_gpu_trace",
    .summary = "Every kernel, copy and memset, in order",
    .group = REPORTS_NSYS,
    .order = 51,
    .modifiers = MODIFIER_BASE | MODIFIER_MANGLED | MODIFIER_NVTX_NAME,
    .columns = {work_columns},
    .write = write_work,
};
REGISTER_REPORT(cuda_gpu_trace);
