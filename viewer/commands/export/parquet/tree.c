#include "commands/export/parquet/tree.h"

#include <errno.h>
#include <inttypes.h>

#include "cli/driver.h"
#include "commands/export/parquet/tables.h"
#include "output/fleet_names.h"

enum {
    FILE_NAME_DIGITS = 16
};

const char *const fleet_table_names[FLEET_TABLES] = {
    [FLEET_KERNELS] = "kernels",     [FLEET_COPIES] = "copies",           [FLEET_CALLS] = "calls",
    [FLEET_RANGES] = "ranges",       [FLEET_COLLECTIVES] = "collectives", [FLEET_STACKS] = "stacks",
    [FLEET_STEPS] = "steps",         [FLEET_FINDINGS] = "findings",       [FLEET_GPUS] = "gpus",
    [FLEET_PROCESSES] = "processes",
};

/* The path below a table's folder. It is the same whenever that process is exported. */
static char *partition_path(const struct run *run, const struct process *process, const char *name)
{
    g_autofree char *escaped = g_uri_escape_string(name, NULL, FALSE);
    g_autofree char *identity =
        g_strdup_printf("%s %" PRId64 " %" PRId64, run_text(run, process->row.id), process->row.pid,
                        process->row.start);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, identity, -1);

    return g_strdup_printf("run=%s/rank=%" PRId64 "/%.*s.parquet", escaped, fleet_rank(process),
                           FILE_NAME_DIGITS, hash);
}

static struct outfile *open_table(const char *directory, enum fleet_table table,
                                  const char *partition, GError **error)
{
    g_autofree char *path = g_build_filename(directory, fleet_table_names[table], partition, NULL);
    g_autofree char *folder = g_path_get_dirname(path);

    if (g_mkdir_with_parents(folder, 0777) == 0)
        return outfile_open(path, error);
    g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno), "cannot create %s: %s", folder,
                g_strerror(errno));
    return NULL;
}

/* So that a full disk is found before any of a process's files is replaced. */
static bool flush_table(struct outfile *file, GError **error)
{
    if (fflush(file->stream) == 0 && !ferror(file->stream))
        return true;
    g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno), "cannot write %s: %s",
                file->path, g_strerror(errno));
    return false;
}

static bool write_tables(struct input *input, const char *directory, const char *partition,
                         GError **error)
{
    struct outfile *files[FLEET_TABLES] = {0};
    FILE *streams[FLEET_TABLES] = {0};
    bool sound = true;

    for (enum fleet_table table = 0; sound && table < FLEET_TABLES; table++) {
        files[table] = open_table(directory, table, partition, error);
        sound = files[table];
        streams[table] = sound ? files[table]->stream : NULL;
    }
    if (sound) {
        fleet_write_events(input, streams);
        fleet_write_summaries(input, streams);
    }
    for (enum fleet_table table = 0; sound && table < FLEET_TABLES; table++)
        sound = flush_table(files[table], error);
    for (enum fleet_table table = 0; table < FLEET_TABLES; table++) {
        sound = sound && outfile_commit(files[table], error);
        outfile_free(files[table]);
    }
    return sound;
}

static bool export_process(struct run *whole, const struct process *process, const char *directory,
                           const char *partition, GError **error)
{
    struct input input = {0};
    g_autoptr(GError) mismatch = NULL;
    bool sound = true;

    /* The options are good for the whole run, so here they can only fail to match. */
    if (!input_open_process(&input, whole, process, &mismatch)) {
        sound = mismatch->domain != G_FILE_ERROR;
        if (sound)
            run_warn(whole, "%s is left out: %s", process->label, mismatch->message);
        else
            g_propagate_error(error, g_steal_pointer(&mismatch));
    } else {
        /* The whole run has these too. Only what reading reveals is new to it. */
        g_auto(GStrv) known = run_warnings(input.run);

        sound = write_tables(&input, directory, partition, error);

        g_auto(GStrv) warnings = run_warnings(input.run);
        /* That a launcher has no kernel to match a filter is nothing to warn of. */
        bool is_telling = !process->is_auxiliary || !run_is_complete(input.run);
        for (char **warning = warnings; *warning; warning++)
            if (is_telling && !g_strv_contains((const char *const *)known, *warning))
                run_warn(whole, "%s", *warning);
    }
    input_close(&input);
    return sound;
}

bool export_parquet(struct run *run, char *const *inputs, const char *directory,
                    const char *run_name, GError **error)
{
    for (guint i = 0; i < run->processes->len; i++) {
        const struct process *process = run_process(run, i);
        g_autofree char *name =
            run_name ? g_strdup(run_name) : fleet_run_name(run, process, inputs);
        g_autofree char *partition = partition_path(run, process, name);

        if (!export_process(run, process, directory, partition, error))
            return false;
    }
    return true;
}
