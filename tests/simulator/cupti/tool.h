/* The CUPTI stand-in: one subscriber, its callbacks, and its activity buffers. */
#pragma once

#include "simulator.h"

#include <glib.h>

/* Runs the client's code, in which CUDA calls are against the rules. */
#define CALL_CLIENT(call)          \
    do {                           \
        ++*driver->client_depth(); \
        call;                      \
        --*driver->client_depth(); \
    } while (0)

/* callbacks.c */
extern const struct sim_driver *driver;
/* Begins each call that needs the driver: checks the rules, and says whether the call can work. */
#define tool_enter() tool_enter_call(__func__)
CUptiResult tool_enter_call(const char *function);
/* The rules are for the first client. Once a second has shown itself, nobody is held to them. */
void tool_note_other_client(void);
bool tool_is_lenient(void); /* CUDA_SIM_LENIENT lifts them from the start */
void tool_require(bool kept, const char *rule);
/* Asks the driver for its reports, unless another CUPTI has them. */
bool tool_attach(void);
bool tool_is_subscribed(void);
bool tool_is_finalized(void);
uint32_t tool_version(void);
/* Tells the client of a fatal error, and stops for good. */
void tool_fail(void);

/* activity.c */
void activity_record(const struct sim_operation *operation);
bool activity_is_enabled(CUpti_ActivityKind kind);
uint64_t activity_timestamp(uint64_t time); /* on the records' clock */
bool activity_is_flushing(void);
/* Counts from 1 the times that kernel tracing was switched on; 0 while it is off. */
uint32_t activity_period(void);

/* api_records.c. Returns whether the call is being recorded. */
bool api_record(struct sim_call *call, CUpti_ApiCallbackSite site);

/* graphs.c */
void graphs_note_instantiation(uint32_t graph);
/* Writes the one or two records that a node's work gives, and returns how many. */
size_t graphs_as_reported(const struct sim_operation *operation, struct sim_operation reported[2]);

/* migrations.c */
bool migrations_are_configured(void);
/* Records what CUDA_SIM_MIGRATION_BYTES makes a kernel move. `reported` has the records' times. */
void migrations_record(const struct sim_operation *reported, uint64_t ready_at);

/* records.c */
union record {
    CUpti_Activity header;
    CUpti_ActivityKernel10 kernel; /* each version begins with the one before */
    CUpti_ActivityMemcpy6 copy;
    CUpti_ActivityMemcpyPtoP4 peer_copy;
    CUpti_ActivityMemset4 fill;
    CUpti_ActivityUnifiedMemoryCounter3 migration;
    CUpti_ActivityDevice5 device;
    CUpti_ActivityAPI api;
    CUpti_ActivityExternalCorrelation external;
};

size_t record_size(CUpti_ActivityKind kind); /* 0 for a kind that is not simulated */
bool record_is_of_operation(const union record *record);
union record record_of_operation(const struct sim_operation *operation);
union record record_of_device(uint32_t id, const struct sim_device *device);

/* buffers.c */
struct buffer_options {
    atomic_bool per_thread, zeroed, transient_names;
};

void buffers_register(CUpti_BuffersCallbackRequestFunc request,
                      CUpti_BuffersCallbackCompleteFunc complete,
                      const struct buffer_options *options);
bool buffers_registered(void);
/* Whether this thread is inside the client's callback of that kind. */
bool buffers_requesting(void);
bool buffers_completing(void);
/* Adds a record whose work ends at `ready_at`. False if the client gave no room for it. */
bool buffers_append(const union record *record, uint64_t ready_at);
/* Delivers every buffer whose work has ended; if `forced`, the others too. */
void buffers_flush(bool forced);
/* Zeroes the times in the context's undelivered records. */
void buffers_lose_context(uint32_t context);
