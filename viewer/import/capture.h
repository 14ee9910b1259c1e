/* What an importer fills as it reads a foreign file, in whatever order that comes. */
#pragma once

#include "sorter.h"
#include "tracefile/catalog.h"

#define IMPORT_ERROR g_quark_from_static_string("cutrace-import")

/* A time this large counts from 1970 already, whatever base the file also gives. */
#define YEAR_2001 INT64_C(1000000000000000000)

/* A count or size, within bounds that let many be added up. */
static inline int64_t capture_amount(int64_t value)
{
    return CLAMP(value, 0, INT64_C(1) << 48);
}

enum {
    CAPTURE_MAX_PROCESSES = 4096
};

struct capture_process {
    int64_t index;
    struct process_row row;   /* the importer sets what it knows; capture_add() sets `start` */
    GHashTable *thread_names; /* string ids, by thread */
    GHashTable *devices;      /* struct device_row, by device */
    GHashTable *used_threads, *used_devices; /* only these are written */
    GArray *windows;                         /* struct window_row */
    GHashTable *call_operands;               /* struct call_operands, by correlation */
    int64_t end;
    bool has_times; /* `start` and `end` are set */
    uint64_t item_count, gpu_count;
    uint64_t fingerprint; /* of its items' times, whatever their order */
};

struct capture {
    struct catalog *catalog;
    struct sorter *sorter;
    GPtrArray *processes;
    GArray *notes; /* struct note_row; they go to every process */
    uint64_t unusable_count, reversed_count;
    bool is_our_export; /* and so says itself whether it is complete */
};

struct capture *capture_new(void);
void capture_free(struct capture *capture);

/* Forgets all, for a file that must be read again in another way. */
void capture_reset(struct capture *capture);

struct capture_process *capture_add_process(struct capture *capture, enum process_source source);

/* Takes any times: a negative duration becomes 0, GPU work at time 0 for no time is untimed, and an
 * item out of range is only counted. */
void capture_add(struct capture *capture, struct capture_process *process,
                 struct import_item *item);

/* The stream and event of a call, which profilers give in records of their own. */
struct call_operands {
    int64_t event, stream_number, stream_kind; /* as in struct call_row */
};

/* Fields that are 0 leave what is already known. */
void capture_note_operands(struct capture_process *process, int64_t correlation,
                           struct call_operands operands);
void capture_fill_operands(const struct capture_process *process, struct call_row *call);

/* For struct call_row, from CUPTI's number, which is all ones for no stream. */
static inline int64_t capture_stream_number(int64_t stream)
{
    return stream >= 0 && stream < UINT32_MAX ? stream + 1 : 0;
}

bool capture_is_empty(const struct capture *capture);

/* Recording was on from `start` to `end`. Times out of range are ignored. */
void capture_add_window(struct capture_process *process, int64_t start, int64_t end);

void capture_name_thread(struct capture_process *process, int64_t thread, string_id name);
void capture_describe_device(struct capture_process *process, const struct device_row *device);
void capture_note(struct capture *capture, enum note_kind kind, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* The file holds GPU work under this table or category, which is not read. */
void capture_note_unread_work(struct capture *capture, const char *what);

/* Keeps what `cutrace export` said was wrong with the run that it exported. */
void capture_relay_warning(struct capture *capture, bool is_loss, const char *text);

/* Interns a CUDA call's name without its version and per-thread-stream suffixes. */
string_id capture_call_name(struct capture *capture, const char *name);

/* Interns a program's name without its directory. */
string_id capture_command(struct capture *capture, const char *path);
