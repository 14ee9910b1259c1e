/* Whose each event of a JSON trace is. PyTorch writes one process to a file, but tools merge the
 * ranks' files, and our own export may hold a whole run. */
#pragma once

#include "capture.h"
#include "kineto_record.h"

struct kineto_processes;

/* Unless `split`, every event is given to one process. */
struct kineto_processes *kineto_processes_new(struct capture *capture, enum process_source source,
                                              bool split);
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

/* Whether the file, not yet split, has shown that it should be. */
bool kineto_processes_need_split(const struct kineto_processes *processes);

/* Gives out ranks, once the file is read. False, with an error, if there are too many. */
bool kineto_processes_finish(struct kineto_processes *processes, GError **error);
