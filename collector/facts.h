/* What every segment restates: the process, its devices, and notes about the recording. */
#pragma once

#include "channel/channel.h"
#include "tables.h"

struct facts *facts_new(struct tables *tables, const struct channel *channel,
                        const struct process_info *process);
void facts_free(struct facts *facts);

int64_t facts_wall_offset(const struct facts *facts);

void facts_add_device(struct facts *facts, const struct device_record *device);
void facts_add_report(struct facts *facts, enum report_kind kind, const char *text);

/* A standing note. Saying it again does nothing. */
void facts_note(struct facts *facts, enum note_kind kind, const char *text);
void facts_note_corruption(struct facts *facts);
void facts_note_too_many_names(struct facts *facts);

/* `cause` is a literal. */
void facts_count(struct facts *facts, enum note_kind kind, uint64_t count, const char *cause);
void facts_count_dropped_event(struct facts *facts);

/* Of the counts and versions that the program keeps in the channel. */
bool facts_have_changed(const struct facts *facts);
void facts_write_changes(struct facts *facts);

void facts_restate(struct facts *facts);

/* The chief thing that the trace lacks, and why, for g_free(). NULL if it lacks nothing. */
char *facts_describe_missing(const struct facts *facts);
