/* The members of PyTorch's JSON that we read, gathered for one object at a time so that their order
 * does not matter. No other member is ever copied, which is what keeps secrets out. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The kinds of object, named for where they are in the file. */
enum kineto_place {
    PLACE_OTHER,
    PLACE_OUTSIDE,
    PLACE_ROOT,
    PLACE_EVENTS,
    PLACE_EVENT,
    PLACE_ARGS,
    PLACE_DEVICES,
    PLACE_DEVICE,
    PLACE_DISTRIBUTED,
};

/* X(field, place, key) */
#define KINETO_FIELDS(X)                                       \
    X(EVENTS, ROOT, "traceEvents")                             \
    X(DEVICES, ROOT, "deviceProperties")                       \
    X(DISTRIBUTED, ROOT, "distributedInfo")                    \
    X(BASE_TIME, ROOT, "baseTimeNanoseconds")                  \
    X(HOST, ROOT, "host_name")                                 \
    X(DRIVER_VERSION, ROOT, "cuda_driver_version")             \
    X(CUPTI_VERSION, ROOT, "cupti_version")                    \
    X(RANK, DISTRIBUTED, "rank")                               \
    X(WORLD_SIZE, DISTRIBUTED, "world_size")                   \
    X(DEVICE_NUMBER, DEVICE, "id")                             \
    X(DEVICE_NAME, DEVICE, "name")                             \
    X(DEVICE_MEMORY, DEVICE, "totalGlobalMem")                 \
    X(COMPUTE_MAJOR, DEVICE, "computeMajor")                   \
    X(COMPUTE_MINOR, DEVICE, "computeMinor")                   \
    X(MULTIPROCESSORS, DEVICE, "numSms")                       \
    X(PHASE, EVENT, "ph")                                      \
    X(CATEGORY, EVENT, "cat")                                  \
    X(NAME, EVENT, "name")                                     \
    X(PID, EVENT, "pid")                                       \
    X(TID, EVENT, "tid")                                       \
    X(START, EVENT, "ts")                                      \
    X(DURATION, EVENT, "dur")                                  \
    X(FLOW, EVENT, "id")                                       \
    X(ARGS, EVENT, "args")                                     \
    X(GIVEN_NAME, ARGS, "name")                                \
    X(CORRELATION, ARGS, "correlation")                        \
    X(DEVICE, ARGS, "device")                                  \
    X(CONTEXT, ARGS, "context")                                \
    X(STREAM, ARGS, "stream")                                  \
    X(EVENT_STREAM, ARGS, "wait_on_stream")                    \
    X(EVENT_RECORD, ARGS, "wait_on_cuda_event_record_corr_id") \
    X(GRAPH, ARGS, "graph id")                                 \
    X(GRAPH_NODE, ARGS, "graph node id")                       \
    X(GRID, ARGS, "grid")                                      \
    X(BLOCK, ARGS, "block")                                    \
    X(REGISTERS, ARGS, "registers per thread")                 \
    X(SHARED_MEMORY, ARGS, "shared memory")                    \
    X(BYTES, ARGS, "bytes")                                    \
    X(FROM_DEVICE, ARGS, "fromDevice")                         \
    X(TO_DEVICE, ARGS, "toDevice")                             \
    X(SEQUENCE, ARGS, "Sequence number")                       \
    X(FORWARD_THREAD, ARGS, "Fwd thread id")                   \
    X(INPUT_DIMS, ARGS, "Input Dims")                          \
    X(OLD_INPUT_DIMS, ARGS, "Input dims")                      \
    X(INPUT_TYPES, ARGS, "Input type")                         \
    X(INPUT_VALUES, ARGS, "Concrete Inputs")                   \
    X(CALL_STACK, ARGS, "Call stack")                          \
    X(MEMORY_DEVICE_TYPE, ARGS, "Device Type")                 \
    X(MEMORY_DEVICE, ARGS, "Device Id")                        \
    X(MEMORY_ADDRESS, ARGS, "Addr")                            \
    X(MEMORY_BYTES, ARGS, "Bytes")                             \
    X(TOTAL_ALLOCATED, ARGS, "Total Allocated")                \
    X(TOTAL_RESERVED, ARGS, "Total Reserved")                  \
    X(COLLECTIVE, ARGS, "Collective name")                     \
    X(ELEMENT_TYPE, ARGS, "dtype")                             \
    X(ELEMENTS_IN, ARGS, "In msg nelems")                      \
    X(ELEMENTS_OUT, ARGS, "Out msg nelems")                    \
    X(GROUP, ARGS, "Process Group Name")                       \
    X(GROUP_SIZE, ARGS, "Group size")                          \
    X(GROUP_RANKS, ARGS, "Process Group Ranks")                \
    /* JAX's. */                                               \
    X(XLA_CORRELATION, ARGS, "correlation_id")                 \
    X(XLA_GRAPH, ARGS, "cuda_graph_id")                        \
    X(XLA_GRAPH_NODE, ARGS, "cuda_graph_node_id")              \
    X(XLA_KERNEL, ARGS, "kernel_details")                      \
    X(XLA_MEMCPY, ARGS, "memcpy_details")                      \
    X(XLA_MEMSET, ARGS, "memset_details")                      \
    X(XLA_STEP, ARGS, "step_num")                              \
    /* Only `cutrace export` writes these. */                  \
    X(DEVICE_UUID, DEVICE, "uuid")                             \
    X(OWN_RANK, ARGS, "rank")                                  \
    X(OWN_WORLD_SIZE, ARGS, "world_size")                      \
    X(OWN_HOST, ARGS, "host_name")                             \
    X(WINDOW_START, ARGS, "start_ns")                          \
    X(WINDOW_END, ARGS, "end_ns")                              \
    X(MIGRATION_CAUSE, ARGS, "migration cause")                \
    X(RESULT, ARGS, "result")                                  \
    X(COUNT, ARGS, "count")                                    \
    X(DOMAIN, ARGS, "domain")                                  \
    X(STYLE, ARGS, "style")                                    \
    X(UNTIMED, ARGS, "untimed")

#define AS_FIELD(field, place, key) FIELD_##field,
enum kineto_field {
    FIELD_NONE,
    KINETO_FIELDS(AS_FIELD) FIELDS_END
};

_Static_assert(FIELDS_END <= 128, "`present` has a bit for each field");

/* Each value is text: a string's content, a number's digits, or an array as compact JSON. */
struct kineto_record {
    unsigned __int128 present;
    struct value {
        char *text;
        size_t length, capacity;
    } values[FIELDS_END];
};

/* FIELD_NONE for a member that we do not read. */
enum kineto_field field_for_key(enum kineto_place place, const unsigned char *key, size_t length);

void record_set(struct kineto_record *record, enum kineto_field field, const void *text,
                size_t length);
void record_clear(struct kineto_record *record);

static inline bool record_has(const struct kineto_record *record, enum kineto_field field)
{
    return record->present >> field & 1;
}

/* Empty if the member is absent. */
static inline const char *record_text(const struct kineto_record *record, enum kineto_field field)
{
    return record_has(record, field) ? record->values[field].text : "";
}

/* The member times 10^`scale`. False if it is absent, or no such number. */
bool record_number(const struct kineto_record *record, enum kineto_field field, int scale,
                   int64_t *value);

static inline int64_t record_integer(const struct kineto_record *record, enum kineto_field field,
                                     int64_t otherwise)
{
    record_number(record, field, 0, &otherwise);
    return otherwise;
}
