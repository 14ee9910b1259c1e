/* What every segment restates: the process, its devices, and notes about the recording. */
#pragma once

#include "collector.h"

struct facts *facts_new(void);
void facts_free(struct facts *facts);

int64_t facts_wall_offset(const struct collector *collector);

void facts_add_device(struct collector *collector, const struct device_record *device);
void facts_add_report(struct collector *collector, enum report_kind kind, const char *text);

/* A standing note. Saying it again does nothing. */
void facts_note(struct collector *collector, enum note_kind kind, const char *text);
void facts_note_corruption(struct collector *collector);

void facts_count(struct collector *collector, enum note_kind kind, uint64_t count,
                 const char *cause);
void facts_count_dropped_event(struct collector *collector);

/* Of the counts and versions that the program keeps in the channel. */
bool facts_have_changed(const struct collector *collector);
void facts_write_changes(struct collector *collector);

void facts_restate(struct collector *collector);
