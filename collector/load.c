#include "load.h"

#include <glib.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#define CGROUP_ROOT "/sys/fs/cgroup"
#define WORKER_NAME "(pt_data_worker)" /* as PyTorch names a DataLoader's processes */

enum {
    MAX_CHILDREN = 1024,
    MAX_CPUS = 8192,
    /* Fields of /proc/PID/stat, counted from the one after the name. */
    STAT_MAJOR_FAULTS = 9,
    STAT_USER_TIME = 11,
    STAT_SYSTEM_TIME = 12,
    STAT_START_TIME = 19,
};

struct load {
    const struct channel *channel;
    int32_t pid;
    int64_t since; /* 0 until it has begun */
    char *cgroup;  /* the directory with the tightest quota, or NULL */
    int64_t quota, throttled, major_faults;
    uint32_t torn_samples;
    GHashTable *worker_ticks; /* by pid */
};

struct load *load_new(const struct channel *channel, int32_t pid)
{
    struct load *load = g_new(struct load, 1);

    *load = (struct load){channel, pid, .worker_ticks = g_hash_table_new(NULL, NULL)};
    return load;
}

void load_free(struct load *load)
{
    g_free(load->cgroup);
    g_hash_table_unref(load->worker_ticks);
    g_free(load);
}

/* Empty if it cannot be read. */
static G_GNUC_PRINTF(1, 2) char *read_file(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    g_autofree char *path = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

/* The number that comes `skipped` words after `at`, which may be NULL; or 0. */
static int64_t number_after(const char *at, int skipped)
{
    for (; at && skipped >= 0; skipped--)
        at = strchr(at + 1, ' ');
    return at ? CLAMP(g_ascii_strtoll(at, NULL, 10), 0, TRACE_MAX_TIME / 1000) : 0;
}

/* In thousandths of a core; 0 if there is none. */
static int64_t quota_of(const char *directory)
{
    g_autofree char *both = read_file("%s/cpu.max", directory);
    g_autofree char *quota = read_file("%s/cpu.cfs_quota_us", directory);
    g_autofree char *period = read_file("%s/cpu.cfs_period_us", directory);
    int64_t allowed = g_ascii_strtoll(*both ? both : quota, NULL, 10);
    int64_t every = *both ? number_after(both, 0) : g_ascii_strtoll(period, NULL, 10);

    return allowed > 0 && every > 0 ? allowed * 1000 / every : 0;
}

/* A container sees its own group at the root, whatever path it is told. */
static void consider_cgroup(struct load *load, const char *mount, const char *path)
{
    g_autofree char *directory = g_strconcat(mount, path, NULL);

    for (; strlen(directory) >= strlen(mount); *strrchr(directory, '/') = '\0') {
        int64_t quota = quota_of(directory);
        if (quota && (!load->quota || quota < load->quota)) {
            g_free(load->cgroup);
            load->cgroup = g_strdup(directory);
            load->quota = quota;
        }
    }
}

static void find_cgroup(struct load *load)
{
    g_autofree char *text = read_file("/proc/%d/cgroup", load->pid);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) != 3)
            continue;

        g_auto(GStrv) controllers = g_strsplit(fields[1], ",", -1);
        if (!*controllers)
            consider_cgroup(load, CGROUP_ROOT, fields[2]);
        else if (g_strv_contains((const char *const *)controllers, "cpu"))
            consider_cgroup(load, CGROUP_ROOT "/cpu", fields[2]);
    }
}

static int64_t time_throttled(const struct load *load)
{
    g_autofree char *text = load->cgroup ? read_file("%s/cpu.stat", load->cgroup) : g_strdup("");

    return 1000 * number_after(strstr(text, "throttled_usec"), 0) +
           number_after(strstr(text, "throttled_time"), 0);
}

static void count_worker(const struct load *load, int32_t pid, const char *fields,
                         GHashTable *found, struct load_row *row)
{
    int64_t tick = SECONDS / sysconf(_SC_CLK_TCK);
    int64_t age = clock_ns(CLOCK_BOOTTIME) - number_after(fields, STAT_START_TIME) * tick;
    size_t ticks = number_after(fields, STAT_USER_TIME) + number_after(fields, STAT_SYSTEM_TIME);
    size_t before = GPOINTER_TO_SIZE(g_hash_table_lookup(load->worker_ticks, GINT_TO_POINTER(pid)));

    row->workers++;
    row->worker_time += CLAMP(age, 0, row->duration);
    row->worker_cpu += (int64_t)(ticks - MIN(before, ticks)) * tick;
    g_hash_table_insert(found, GINT_TO_POINTER(pid), GSIZE_TO_POINTER(ticks));
}

/* Workers are the program's children, or those of its fork server. */
static void count_workers(struct load *load, int32_t parent, int generations, GHashTable *found,
                          struct load_row *row)
{
    g_autofree char *text = read_file("/proc/%d/task/%d/children", parent, parent);
    g_auto(GStrv) children = g_strsplit(g_strchomp(text), " ", MAX_CHILDREN);

    for (char **child = children; *child; child++) {
        int32_t pid = (int32_t)g_ascii_strtoll(*child, NULL, 10);
        g_autofree char *status = read_file("/proc/%d/stat", pid);

        if (!strstr(status, WORKER_NAME)) {
            if (generations > 1)
                count_workers(load, pid, generations - 1, found, row);
            continue;
        }

        count_worker(load, pid, strrchr(status, ')'), found, row);
    }
}

static int64_t increase(int64_t *last, int64_t total)
{
    int64_t before = *last;

    *last = total;
    return MAX(total - before, 0);
}

bool load_measure(struct load *load, int64_t time, struct load_row *row)
{
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];

    if (!load->since || time < load->since || sched_getaffinity(load->pid, sizeof cpus, cpus) != 0)
        return false;

    g_autofree char *status = read_file("/proc/%d/stat", load->pid);
    GHashTable *workers = g_hash_table_new(NULL, NULL);
    uint32_t torn_samples = load->channel->torn_samples;

    *row = (struct load_row){
        .start = load->since,
        .duration = time - load->since,
        .cores = CPU_COUNT_S(sizeof cpus, cpus),
        .quota = load->quota,
        .throttled = increase(&load->throttled, time_throttled(load)),
        .major_faults =
            increase(&load->major_faults, number_after(strrchr(status, ')'), STAT_MAJOR_FAULTS)),
        .torn_samples = torn_samples - load->torn_samples,
    };
    count_workers(load, load->pid, 2, workers, row);
    g_hash_table_unref(load->worker_ticks);
    load->worker_ticks = workers;
    load->torn_samples = torn_samples;
    load->since = time;
    return true;
}

void load_begin(struct load *load, int64_t time)
{
    if (load->since)
        return;
    load->since = time;
    find_cgroup(load);
    load_measure(load, time, &(struct load_row){0});
}
