/* Whose each event of a JSON trace is. PyTorch writes one process to a file, but tools merge the
 * ranks' files, and our own export may hold a whole run. */
#pragma once

#include "capture.h"
#include "kineto_record.h"

/* Without labels, GPU work has only its device for a pid. Files that were joined end to end show
 * its owner by their order. In any other order, only its correlation id can. */
enum file_layout {
    LAYOUT_ONE_PROCESS,
    LAYOUT_END_TO_END, /* or with labels */
    LAYOUT_INTERLEAVED,
};

struct kineto_processes;

struct kineto_processes *kineto_processes_new(struct capture *capture, enum process_source source,
                                              enum file_layout layout);
void kineto_processes_free(struct kineto_processes *processes);

/* For an event and the item made of it. Never NULL. */
struct capture_process *kineto_process_of(struct kineto_processes *processes,
                                          const struct kineto_record *record,
                                          const struct import_item *item);

/* For metadata, which describes GPUs and the profiler as processes too. Never NULL. */
struct capture_process *kineto_process_named(struct kineto_processes *processes,
                                             const struct kineto_record *record);

/* Our export begins each process with a "cutrace_process". */
void kineto_processes_describe(struct kineto_processes *processes,
                               const struct kineto_record *record);

/* The one that it was made with, unless the events have shown a later one. */
enum file_layout kineto_processes_layout(const struct kineto_processes *processes);

/* Gives out ranks, once the file is read. False, with an error, if there are too many. */
bool kineto_processes_finish(struct kineto_processes *processes, GError **error);
