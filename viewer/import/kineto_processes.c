#include "kineto_processes.h"

#include <string.h>

#include "kineto_event.h"

enum {
    RECENT_CALLS = 1 << 20,
    MAX_LABEL_BYTES = 100,
};

struct member {
    char *key; /* its label, or else its pid */
    bool has_label, made_calls;
    struct capture_process *process;
};

struct recent_call {
    int64_t correlation;
    struct member *caller;
};

struct kineto_processes {
    struct capture *capture;
    enum process_source source;
    enum file_layout layout;
    bool split, too_many, pid_is_known;
    int64_t callers_name; /* hashed, while there is one process and a text for its pid */
    GPtrArray *members;
    GHashTable *by_key;

    struct member *latest, *latest_caller;
    struct recent_call *recent_calls;
    bool ids_collide, has_orphans;
};

static void member_free(void *member)
{
    g_free(((struct member *)member)->key);
    g_free(member);
}

struct kineto_processes *kineto_processes_new(struct capture *capture, enum process_source source,
                                              enum file_layout layout)
{
    bool split = layout != LAYOUT_ONE_PROCESS;
    struct kineto_processes *processes = g_new(struct kineto_processes, 1);

    *processes = (struct kineto_processes){
        capture,
        source,
        layout,
        split,
        .members = g_ptr_array_new_with_free_func(member_free),
        .by_key = g_hash_table_new(g_str_hash, g_str_equal),
        .recent_calls = split ? g_new0(struct recent_call, RECENT_CALLS) : NULL};
    return processes;
}

void kineto_processes_free(struct kineto_processes *processes)
{
    g_hash_table_unref(processes->by_key);
    g_ptr_array_unref(processes->members);
    g_free(processes->recent_calls);
    g_free(processes);
}

static struct member *find_member(struct kineto_processes *processes, const char *key)
{
    struct member *member = g_hash_table_lookup(processes->by_key, key);

    if (member)
        return member;
    if (processes->members->len == CAPTURE_MAX_PROCESSES) {
        processes->too_many = true;
        return processes->members->pdata[0];
    }
    member = g_new0(struct member, 1);
    member->key = g_strdup(key);
    member->process = capture_add_process(processes->capture, processes->source);
    g_ptr_array_add(processes->members, member);
    g_hash_table_insert(processes->by_key, member->key, member);
    return member;
}

static struct member *only_member(struct kineto_processes *processes)
{
    return processes->members->len ? processes->members->pdata[0] : find_member(processes, "");
}

static struct member *member_named(struct kineto_processes *processes,
                                   const struct kineto_record *record)
{
    const char *pid = record_text(record, FIELD_PID);
    size_t label_length = kineto_label_length(pid);
    char key[MAX_LABEL_BYTES];
    int64_t number;

    g_strlcpy(key, pid, label_length ? MIN(label_length + 1, sizeof key) : sizeof key);

    struct member *member = find_member(processes, key);
    member->has_label = !record_number(record, FIELD_PID, 0, &number) && strpbrk(key, "0123456789");
    return member;
}

/* The process is the one that made the CUDA calls, or failing that the first to do anything. */
static void learn_only_pid(struct kineto_processes *processes, const struct kineto_record *record,
                           bool is_call)
{
    struct member *only = only_member(processes);
    int64_t pid;

    if (processes->pid_is_known && !is_call)
        return;
    if (!record_number(record, FIELD_PID, 0, &pid)) {
        int64_t name = kineto_id(record, FIELD_PID), earlier = processes->callers_name;

        if (kineto_label_length(record_text(record, FIELD_PID)) ||
            (is_call && earlier && name != earlier))
            processes->layout = LAYOUT_END_TO_END;
        processes->callers_name = is_call ? name : earlier;
        return;
    }
    if (pid < 0)
        return;
    if (!only->made_calls)
        only->process->row.pid = pid;
    else if (pid != only->process->row.pid)
        processes->layout = LAYOUT_END_TO_END;
    processes->pid_is_known = true;
    only->made_calls |= is_call;
}

static struct recent_call *recent_call(struct kineto_processes *processes, int64_t correlation)
{
    return &processes->recent_calls[(uint64_t)correlation % RECENT_CALLS];
}

static void follow_call(struct kineto_processes *processes, struct member *caller,
                        int64_t correlation)
{
    struct recent_call *recent = recent_call(processes, correlation);

    if (caller->made_calls && caller != processes->latest_caller)
        processes->layout = LAYOUT_INTERLEAVED;
    processes->ids_collide |=
        correlation && recent->correlation == correlation && recent->caller != caller;
    *recent = (struct recent_call){correlation, caller};
    caller->made_calls = true;
    processes->latest_caller = caller;
}

/* For an event without a label whose pid is no process's. */
static struct member *guess_member(struct kineto_processes *processes,
                                   const struct import_item *item)
{
    if (item->type == ITEM_GPU && processes->layout == LAYOUT_INTERLEAVED &&
        item->gpu.correlation) {
        const struct recent_call *recent = recent_call(processes, item->gpu.correlation);
        if (recent->correlation == item->gpu.correlation)
            return recent->caller;
        processes->has_orphans = true;
    }
    return processes->latest ?: only_member(processes);
}

struct capture_process *kineto_process_of(struct kineto_processes *processes,
                                          const struct kineto_record *record,
                                          const struct import_item *item)
{
    if (!processes->split) {
        if (item->type != ITEM_GPU)
            learn_only_pid(processes, record, item->type == ITEM_CALL);
        return only_member(processes)->process;
    }

    const char *text = record_text(record, FIELD_PID);
    const struct member *namesake = g_hash_table_lookup(processes->by_key, text);
    bool has_label = kineto_label_length(text);
    int64_t pid = has_label ? kineto_id(record, FIELD_PID) : record_integer(record, FIELD_PID, 0);

    /* The whole pid may be the label, as "rank1" is. */
    has_label |= namesake && namesake->has_label && namesake->process->item_count;
    if (item->type == ITEM_GPU || pid < 0)
        return (has_label ? member_named(processes, record) : guess_member(processes, item))
            ->process;

    struct member *member = processes->latest = member_named(processes, record);
    if (!member->made_calls)
        member->process->row.pid = pid;
    if (item->type == ITEM_CALL && member->has_label)
        member->made_calls = true;
    else if (item->type == ITEM_CALL)
        follow_call(processes, member, item->call.correlation);
    return member->process;
}

struct capture_process *kineto_process_named(struct kineto_processes *processes,
                                             const struct kineto_record *record)
{
    return (processes->split ? member_named(processes, record) : only_member(processes))->process;
}

void kineto_processes_describe(struct kineto_processes *processes,
                               const struct kineto_record *record)
{
    struct capture *capture = processes->capture;

    if (!processes->split && capture->is_our_export)
        processes->layout = LAYOUT_END_TO_END;
    processes->pid_is_known = true;
    capture->is_our_export = true;
    processes->latest = processes->split ? member_named(processes, record) : only_member(processes);

    struct process_row *row = &processes->latest->process->row;
    int64_t rank = record_integer(record, FIELD_OWN_RANK, -1);
    row->pid = kineto_id(record, FIELD_PID);
    row->rank = CLAMP(rank, -1, INT32_MAX);
    row->world_size = MIN(kineto_amount(record, FIELD_OWN_WORLD_SIZE), INT32_MAX);
    row->host = kineto_string(capture, record, FIELD_OWN_HOST);
}

enum file_layout kineto_processes_layout(const struct kineto_processes *processes)
{
    return processes->layout;
}

static int compare_labels(const void *left, const void *right)
{
    return strverscmp((*(struct member *const *)left)->key, (*(struct member *const *)right)->key);
}

/* -1 unless it has exactly one. */
static int64_t number_in_label(const char *label)
{
    char *end;
    const char *digits = strpbrk(label, "0123456789");
    guint64 number = digits ? g_ascii_strtoull(digits, &end, 10) : 0;

    return digits && !strpbrk(end, "0123456789") && number <= INT32_MAX ? (int64_t)number : -1;
}

/* "[TP03]" is rank 3. Labels such as "[TP01-DP01]" are numbered in their order. */
static void rank_by_label(GPtrArray *members)
{
    int64_t previous = -1;

    g_ptr_array_sort(members, compare_labels);
    for (guint i = 0; i < members->len; i++) {
        struct member *member = members->pdata[i];
        if (member->has_label && member->process->item_count)
            previous = member->process->row.rank = MAX(number_in_label(member->key), previous + 1);
    }
}

bool kineto_processes_finish(struct kineto_processes *processes, GError **error)
{
    if (processes->too_many) {
        g_set_error(error, IMPORT_ERROR, 0,
                    "it has more than %d processes; give each rank's own file",
                    CAPTURE_MAX_PROCESSES);
        return false;
    }
    if (processes->layout == LAYOUT_INTERLEAVED &&
        (processes->ids_collide || processes->has_orphans))
        capture_note(
            processes->capture, NOTE_LOSS,
            "the imported trace mixes the events of several processes and does not say whose "
            "its GPU work is, so some may be under the wrong one; give each rank's own file");
    rank_by_label(processes->members);
    return true;
}
