/* Knows when recording is on. The program decides that by steps and capture ranges, and tells us;
 * we decide it by time and by the run's control file, and tell the program. */
#pragma once

#include "collector.h"

/* Sets the holds that apply from the start. */
void windows_begin(struct collector *collector);
void windows_free(struct windows *windows);

/* For a hold record. */
void windows_set_hold(struct collector *collector, uint32_t hold, bool held, int64_t time);

/* Returns whether it changed a hold. */
bool windows_poll(struct collector *collector);

bool windows_are_open(const struct collector *collector);

/* Tells later whether a window has been open at any time from now on. */
uint64_t windows_stamp(const struct collector *collector);
bool windows_were_open_since(const struct collector *collector, uint64_t stamp);

/* CUPTI's activity outlasts a window on both sides, so work whose launch is unknown was usually
 * launched outside one. Its correlation id tells. */
void windows_saw_launch(struct collector *collector, uint32_t correlation, int64_t start);
bool windows_may_have_launched(const struct collector *collector, uint32_t correlation);

/* What a trigger could have matched, for the note if it never does. */
enum seen_kind {
    SEEN_RANGE,
    SEEN_CALL,
    SEEN_FUNCTION,
    SEEN_KINDS
};

void windows_saw(struct collector *collector, enum seen_kind kind, string_id name);
void windows_saw_step(struct collector *collector);
void windows_explain_if_never_opened(struct collector *collector);

/* Writes the open window up to now. */
void windows_write(struct collector *collector);
