/* One list of the run's GPUs. Processes number them as they please, so only a UUID shows that two
 * mean the same one. */
#include <inttypes.h>

#include "run/private.h"

enum {
    MAX_DEVICES_PER_PROCESS = 256
};

static struct device_number *number_at(const struct process *process, guint index)
{
    return &g_array_index(process->device_numbers, struct device_number, index);
}

static struct device_number *find_number(const struct process *process, int64_t number)
{
    for (guint i = 0; i < process->device_numbers->len; i++)
        if (number_at(process, i)->row.device == number)
            return number_at(process, i);
    return NULL;
}

void devices_describe(struct process *process, const struct device_row *row)
{
    struct device_number *known = find_number(process, row->device);
    guint place = process->device_numbers->len;

    if (known) {
        known->row = *row;
    } else if (row->device >= 0 && place < MAX_DEVICES_PER_PROCESS) {
        while (place && number_at(process, place - 1)->row.device > row->device)
            place--;
        g_array_insert_vals(process->device_numbers, place, &(struct device_number){*row, 0}, 1);
    }
}

static void discover_in_block(struct run *run, struct process *process,
                              const struct trace_file *file, const struct trace_block *block)
{
    g_autofree void *rows = read_stored_rows(run, file, block);

    for (size_t i = 0; rows && i < block->rows; i++) {
        struct device_row row = {.device = block->table == TABLE_GPU
                                               ? ((const struct gpu_row *)rows)[i].device
                                               : ((const struct memory_row *)rows)[i].device};
        devices_describe(process, &row);
    }
}

/* Old PyTorch traces, and those recorded without CUPTI, use devices that they don't describe. */
static void discover(struct run *run, struct process *process)
{
    for (guint i = 0; i < process->files->len; i++) {
        const struct trace_file *file = process->files->pdata[i];
        for (guint j = 0; j < file->blocks->len; j++) {
            const struct trace_block *block = file_block(file, j);
            if (block->table == TABLE_GPU || block->table == TABLE_MEMORY)
                discover_in_block(run, process, file, block);
        }
    }
}

static char *make_label(const struct run *run, const struct device *device)
{
    size_t same_label = 0, on_same_host = 0;

    for (guint i = 0; i < run->devices->len; i++) {
        const struct device *other = run_device(run, i);
        if (other != device && other->row.device == device->row.device) {
            same_label++;
            on_same_host += other->process->row.host == device->process->row.host;
        }
    }
    if (!same_label)
        return g_strdup_printf("GPU %" PRId64, device->row.device);
    if (!on_same_host && device->process->row.host)
        return g_strdup_printf("GPU %" PRId64 " on %s", device->row.device,
                               run_text(run, device->process->row.host));
    return g_strdup_printf("GPU %" PRId64 " of %s", device->row.device, device->process->label);
}

static void add_devices(struct run *run, const struct process *process, GHashTable *by_uuid)
{
    for (guint i = 0; i < process->device_numbers->len; i++) {
        struct device_number *number = number_at(process, i);
        bool has_uuid =
            number->row.uuid && !g_str_equal(run_text(run, number->row.uuid), CATALOG_OTHER);
        const struct device_number *first =
            has_uuid ? g_hash_table_lookup(by_uuid, GSIZE_TO_POINTER(number->row.uuid)) : NULL;

        number->index = first ? first->index : run->devices->len;
        if (!first) {
            struct device device = {.row = number->row, .process = process};
            g_array_append_val(run->devices, device);
            g_hash_table_insert(by_uuid, GSIZE_TO_POINTER(number->row.uuid), number);
        }
    }
}

void devices_assemble(struct run *run)
{
    g_autoptr(GHashTable) by_uuid = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < run->processes->len; i++) {
        struct process *process = run->processes->pdata[i];
        if (!process->device_numbers->len)
            discover(run, process);
        add_devices(run, process, by_uuid);
    }
    for (guint i = 0; i < run->devices->len; i++)
        g_array_index(run->devices, struct device, i).label = make_label(run, run_device(run, i));

    struct device unknown = {.label = g_strdup("unknown GPU"), .row.device = -1};
    g_array_append_val(run->devices, unknown);
}

int64_t devices_index(const struct run *run, const struct process *process, int64_t number)
{
    const struct device_number *known = find_number(process, number);

    return known ? known->index : run->devices->len - 1;
}

int64_t process_device_number(const struct process *process, int64_t device)
{
    for (guint i = 0; i < process->device_numbers->len; i++)
        if (number_at(process, i)->index == device)
            return number_at(process, i)->row.device;
    return -1;
}
