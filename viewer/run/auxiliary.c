/* Finds the processes that only serve others: torchrun's launcher, which asks how many GPUs there
 * are, and a DataLoader's workers, which mark ranges. They inherit a rank's variables, from Slurm
 * or from their parent. A rank that fails before its first launch looks much the same, but shares
 * its number with no process that got further. */
#include "run/private.h"

/* Whether it allocated memory or ran work. Either may be all that was recorded. */
static bool used_gpu(const struct process *process)
{
    for (guint i = 0; i < process->files->len; i++) {
        const struct trace_file *file = process->files->pdata[i];
        for (guint j = 0; j < file->blocks->len; j++) {
            enum table table = file_block(file, j)->table;
            if (table == TABLE_GPU || table == TABLE_MEMORY)
                return true;
        }
    }
    return false;
}

/* The processes of one run that used a GPU. */
struct gpu_users {
    GHashTable *ranks;
    int64_t world_size;
};

static void gpu_users_free(void *data)
{
    g_hash_table_unref(((struct gpu_users *)data)->ranks);
    g_free(data);
}

static void add_gpu_user(GHashTable *by_run, const struct process_row *row)
{
    struct gpu_users *users = g_hash_table_lookup(by_run, GSIZE_TO_POINTER(row->run));

    if (!users) {
        users = g_new0(struct gpu_users, 1);
        users->ranks = g_hash_table_new(NULL, NULL);
        g_hash_table_insert(by_run, GSIZE_TO_POINTER(row->run), users);
    }
    g_hash_table_add(users->ranks, GSIZE_TO_POINTER(row->rank));
    users->world_size = MAX(users->world_size, row->world_size);
}

/* A launcher under srun counts the hosts, and so has a smaller world than its ranks. */
static bool serves(const struct process_row *row, const struct gpu_users *users)
{
    return row->rank < 0 || g_hash_table_contains(users->ranks, GSIZE_TO_POINTER(row->rank)) ||
           (row->world_size && row->world_size < users->world_size);
}

void auxiliary_mark(struct run *run)
{
    g_autoptr(GHashTable) by_run = g_hash_table_new_full(NULL, NULL, NULL, gpu_users_free);
    g_autoptr(GPtrArray) idle = g_ptr_array_new();

    for (guint i = 0; i < run->processes->len; i++) {
        struct process *process = run->processes->pdata[i];

        if (process->row.source != SOURCE_RECORDED || !process->row.run)
            continue;
        if (used_gpu(process))
            add_gpu_user(by_run, &process->row);
        else
            g_ptr_array_add(idle, process);
    }
    for (guint i = 0; i < idle->len; i++) {
        struct process *process = idle->pdata[i];
        const struct gpu_users *users =
            g_hash_table_lookup(by_run, GSIZE_TO_POINTER(process->row.run));

        process->is_auxiliary = users && serves(&process->row, users);
        if (process->is_auxiliary) {
            process->row.rank = -1;
            process->row.world_size = 0;
        }
    }
}

unsigned run_main_process_count(const struct run *run)
{
    unsigned count = 0;

    for (guint i = 0; i < run->processes->len; i++)
        count += !run_process(run, i)->is_auxiliary;
    return count;
}
