/* The one place where the program's bytes become the collector's values, and go to their part. */
#pragma once

#include "autograd.h"
#include "calls.h"
#include "memory/memory.h"
#include "samples.h"
#include "symbols/symbols.h"
#include "work.h"

/* Each may use only those above it. */
struct parts {
    struct process_info process; /* a private copy, with every text terminated */
    struct tables tables;
    struct tick_clock *clock;
    struct facts *facts;
    struct symbols *symbols;
    struct lane_table *lanes;
    struct memory *memory;
    struct windows *windows;
    struct ranges *ranges;
    struct autograd *autograd;
    struct library_calls *library_calls;
    struct gpu_work *work;
    struct samples *samples;
    struct call_reader calls;

    int64_t now;           /* when the current pass over the lanes began */
    int64_t drained_until; /* all records before this have been handled */
};

/* `header` is a checked copy of the start of `record`, which may still change under us. */
void decode_record(struct parts *parts, struct lane_reader *lane, const struct record *header,
                   const struct record *record);
