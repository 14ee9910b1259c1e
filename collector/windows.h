/* Knows when recording is on. The program decides that by steps and capture ranges, and tells us;
 * we decide it by time and by the run's control file, and tell the program. */
#pragma once

#include "facts.h"

enum window_change {
    WINDOW_UNCHANGED,
    WINDOW_OPENED,
    WINDOW_CLOSED
};

/* Sets the holds that apply from the start. */
struct windows *windows_new(struct tables *tables, struct facts *facts, struct channel *channel,
                            const struct process_info *process, int64_t now);
void windows_free(struct windows *windows);

/* For a hold record. */
enum window_change windows_set_hold(struct windows *windows, uint32_t hold, bool held,
                                    int64_t time);

/* Looks at the time and at the control file. */
enum window_change windows_poll(struct windows *windows, int64_t now);

bool windows_are_open(const struct windows *windows);

/* Tells later whether a window has been open at any time from now on. */
uint64_t windows_stamp(const struct windows *windows);
bool windows_were_open_since(const struct windows *windows, uint64_t stamp);

/* CUPTI's activity outlasts a window on both sides, so work whose launch is unknown was usually
 * launched outside one. Its correlation id tells. */
void windows_saw_launch(struct windows *windows, uint32_t correlation, int64_t start);
bool windows_may_have_launched(const struct windows *windows, uint32_t correlation);

/* For a time in the recent past. */
bool windows_were_open_at(const struct windows *windows, int64_t time);

/* What a trigger could have matched, for the note if it never does. */
enum seen_kind {
    SEEN_RANGE,
    SEEN_CALL,
    SEEN_FUNCTION,
    SEEN_KINDS
};

void windows_saw(struct windows *windows, enum seen_kind kind, string_id name);
void windows_saw_step(struct windows *windows);
void windows_explain_if_never_opened(struct windows *windows);

/* Writes the open window as far as records have been handled. */
void windows_write(struct windows *windows, int64_t drained_until);
