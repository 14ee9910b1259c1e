#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExtPayload.h>

#include "environment.h"
#include "send.h"

#define PREFIX "nccl"

enum {
    MAX_SCHEMAS = 64,
    SERIES_SLOTS = 1 << 14,
    MAX_PROBES = 64,
};

enum field {
    FIELD_COMMUNICATOR,
    FIELD_BYTES,
    FIELD_PEER,
    FIELD_RANKS,
    FIELD_DEVICES,
    FIELD_RANK,
    FIELD_KEY,
    FIELDS
};

/* https://github.com/NVIDIA/nccl/blob/master/src/include/nvtx_payload_schemas.h */
static const struct {
    const char *name;
    enum field field;
} field_names[] = {
    {"NCCL communicator ID", FIELD_COMMUNICATOR}, /* from 2.25 */
    {"Message size [bytes]", FIELD_BYTES},
    {"Bytes", FIELD_BYTES},
    {"Peer rank", FIELD_PEER},
    {"No. of ranks", FIELD_RANKS},
    {"No. of devices", FIELD_DEVICES},
    {"Rank", FIELD_RANK},
    {"Key", FIELD_KEY},
};

static struct schema {
    _Atomic size_t size; /* stored last */
    struct {
        size_t offset, width; /* the width is 0 if there is no such field */
    } fields[FIELDS];
} schemas[MAX_SCHEMAS];

/* A communicator's collectives, or its sends and receives with one peer. They are counted here and
 * not in the collector, so that a dropped record does not shift the numbers. */
static struct series {
    _Atomic uint64_t key;
    _Atomic uint64_t calls[2]; /* the second is of receives */
    _Atomic uint32_t local_ranks;
    int32_t size, order;
} all_series[SERIES_SLOTS];

_Atomic(const struct text *) nccl_domain;

static struct schema *schema_numbered(uint64_t id)
{
    uint64_t index = id - NVTX_PAYLOAD_SCHEMA_ID_STATIC_START;

    return index < MAX_SCHEMAS ? &schemas[index] : NULL;
}

static size_t width_of(uint64_t type)
{
    if (type == NVTX_PAYLOAD_ENTRY_TYPE_UINT64 || type == NVTX_PAYLOAD_ENTRY_TYPE_SIZE)
        return sizeof(uint64_t);
    return type == NVTX_PAYLOAD_ENTRY_TYPE_INT ? sizeof(int32_t) : 0;
}

void nccl_add_schema(const void *attributes)
{
    const uint64_t needed = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                            NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES |
                            NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE;
    const nvtxPayloadSchemaAttr_t *given = attributes;
    struct schema *schema = schema_numbered(given->schemaId);

    if (!schema || schema->size || (given->fieldMask & needed) != needed || !given->entries)
        return;
    for (size_t i = 0; i < given->numEntries; i++) {
        const nvtxPayloadSchemaEntry_t *entry = &given->entries[i];
        size_t width = width_of(entry->type);

        /* After the first entry, an offset of 0 leaves the layout to the reader. */
        if (!entry->name || (i && !entry->offset) ||
            entry->offset + width > given->payloadStaticSize)
            continue;
        for (size_t known = 0; known < COUNT_OF(field_names); known++) {
            if (strcmp(entry->name, field_names[known].name) != 0)
                continue;
            schema->fields[field_names[known].field].offset = entry->offset;
            schema->fields[field_names[known].field].width = width;
        }
    }
    schema->size = given->payloadStaticSize;
}

/* False, leaving `value` alone, if the payload has no such field. */
static bool read_field(const nvtxPayloadData_t *payload, enum field field, int64_t *value)
{
    const struct schema *schema = payload ? schema_numbered(payload->schemaId) : NULL;
    int32_t narrow;

    if (!schema || !payload->payload || schema->size != payload->size ||
        !schema->fields[field].width)
        return false;

    const char *at = (const char *)payload->payload + schema->fields[field].offset;
    if (schema->fields[field].width == sizeof *value) {
        memcpy(value, at, sizeof *value);
    } else {
        memcpy(&narrow, at, sizeof narrow);
        *value = narrow;
    }
    return true;
}

/* NULL if the communicator is not known, or there is no room. */
static struct series *series_of(uint64_t communicator, int32_t peer)
{
    uint64_t key = hash_mix(communicator, peer) | 1;

    for (size_t probe = 0; communicator && probe < MAX_PROBES; probe++) {
        struct series *series = &all_series[((key >> 32) + probe) % SERIES_SLOTS];
        uint64_t found = series->key;
        if ((!found && atomic_compare_exchange_strong(&series->key, &found, key)) || found == key)
            return series;
    }
    return NULL;
}

static bool send_collective(struct thread *thread, const struct collective_record *collective,
                            enum collective_subject subject)
{
    struct collective_record *record = send_reserve(thread, RECORD_COLLECTIVE, sizeof *record);

    if (!record)
        return false;

    struct record header = record->header;
    *record = *collective;
    record->header = header;
    record->subject = subject;
    send_commit(thread, &record->header, 0);
    return true;
}

static void describe_range(struct thread *thread, const struct collective_record *collective)
{
    if (range_is_recorded(&thread->ranges))
        send_collective(thread, collective, SUBJECT_RANGE);
}

static bool is_point_to_point(enum collective_call call)
{
    return call >= COLLECTIVE_SendRecv;
}

static void add_to_group(struct nccl_group *group, const struct collective_record *call)
{
    struct collective_record *merged = &group->merged;

    if (!group->count++)
        *merged = *call;
    if (merged->call != call->call && is_point_to_point(merged->call) &&
        is_point_to_point(call->call))
        merged->call = COLLECTIVE_SendRecv;
    else
        group->kinds_differ |= merged->call != call->call;
    if (merged->peer != call->peer)
        merged->peer = 0, merged->number = 0;
    group->communicators_differ |= merged->communicator != call->communicator;
    group->sizes_differ |= merged->bytes != call->bytes;
    group->bytes[call->call == COLLECTIVE_Recv] += call->bytes;
}

/* NCCL launches a kernel for each communicator of a group, in an order that it does not tell. So
 * only a group with one communicator is described. Where that has several of its ranks in this
 * process, each has a kernel, which can be described if each made one call. */
static void launch_group(struct thread *thread)
{
    struct nccl_group *group = &thread->nccl.group;
    struct collective_record *merged = &group->merged;
    bool is_shared = group->local_ranks > 1;

    if (!is_shared)
        merged->bytes = group->bytes[group->bytes[1] > group->bytes[0]];
    else if (group->sizes_differ || group->count > group->local_ranks)
        merged->bytes = 0;
    if (group->kinds_differ)
        merged->call = COLLECTIVE_NONE, merged->bytes = 0;
    if (group->count && !group->communicators_differ)
        thread->nccl.is_launching = send_collective(
            thread, merged, is_shared ? SUBJECT_EVERY_KERNEL : SUBJECT_FIRST_KERNEL);
    *group = (struct nccl_group){0};
}

static enum collective_call call_named(const char *name)
{
#define AS_NAME(call) [COLLECTIVE_##call] = PREFIX #call,
    static const char *const names[] = {COLLECTIVE_CALLS(AS_NAME)};

    for (enum collective_call call = COLLECTIVE_NONE + 1; call < COLLECTIVE_CALLS_END; call++)
        if (strncmp(name, names[call], strlen(names[call])) == 0)
            return call;
    return COLLECTIVE_NONE;
}

static void add_call(struct thread *thread, enum collective_call kind,
                     const nvtxPayloadData_t *payload)
{
    int64_t communicator = 0, bytes, peer = -1;

    if (!read_field(payload, FIELD_BYTES, &bytes)) {
        static _Atomic bool said;
        if (!atomic_exchange(&said, true))
            send_note(thread, REPORT_INFO,
                      "This NCCL does not describe its calls in a way that cutrace knows, so "
                      "collectives have no sizes or communicators.");
        return;
    }
    read_field(payload, FIELD_COMMUNICATOR, &communicator);
    read_field(payload, FIELD_PEER, &peer);

    struct collective_record call = {
        .communicator = communicator, .bytes = bytes, .peer = (int32_t)(peer + 1), .call = kind};
    struct series *whole = series_of(communicator, 0);
    struct series *series = call.peer ? series_of(communicator, call.peer) : whole;
    bool is_counted = whole && series && whole->local_ranks <= 1;

    if (whole) {
        call.size = whole->size;
        call.order = whole->order;
        thread->nccl.group.local_ranks = whole->local_ranks;
    }
    call.number = is_counted ? ++series->calls[kind == COLLECTIVE_Recv] : 0;
    describe_range(thread, &call);

    /* Two peers may list a group's sends and receives in any order, so kernels count both. */
    call.number = is_counted ? series->calls[0] + series->calls[1] : 0;
    add_to_group(&thread->nccl.group, &call);
    if (!thread->nccl.group_depth)
        launch_group(thread);
}

static struct thread *enter_if_wanted(void)
{
    return settings.options.trace & TRACE_CALLS ? thread_enter(NEED_RING) : NULL;
}

void nccl_pushed(const char *name, const void *attributes)
{
    const nvtxEventAttributes_t *event = attributes;
    struct thread *thread = enter_if_wanted();

    if (!thread)
        return;

    struct nccl_state *state = &thread->nccl;
    enum collective_call call = call_named(name);
    bool has_payload = event->payloadType == NVTX_PAYLOAD_TYPE_EXT && event->reserved0 > 0;
    if (call)
        add_call(thread, call, has_payload ? (const void *)event->payload.ullValue : NULL);
    else if (strcmp(name, PREFIX "GroupStart") == 0)
        state->group_depth++;
    else if (strcmp(name, PREFIX "GroupEnd") != 0)
        state->is_in_init = strncmp(name, PREFIX "CommInit", strlen(PREFIX "CommInit")) == 0;
    else if (state->group_depth && !--state->group_depth)
        launch_group(thread);
    thread_leave(thread);
}

/* A split or a shrink tells its parent's size and rank, from which only the order follows. */
void nccl_made_communicator(const void *payload)
{
    int64_t communicator = 0, size = 0, order = 0, local_ranks = 1;
    struct thread *thread = enter_if_wanted();

    if (!thread)
        return;
    read_field(payload, FIELD_COMMUNICATOR, &communicator);
    read_field(payload, FIELD_RANKS, &size);
    if (read_field(payload, FIELD_DEVICES, &local_ranks))
        size = local_ranks;
    if (!read_field(payload, FIELD_KEY, &order))
        read_field(payload, FIELD_RANK, &order);

    struct series *series = series_of(communicator, 0);
    if (series) {
        series->size = thread->nccl.is_in_init ? (int32_t)size : 0;
        series->order = (int32_t)order;
        series->local_ranks += (uint32_t)local_ranks;
        describe_range(thread, &(struct collective_record){.communicator = communicator,
                                                           .size = series->size,
                                                           .order = series->order});
    }
    thread_leave(thread);
}

void nccl_returned(void)
{
    struct thread *thread = enter_if_wanted();

    if (!thread)
        return;
    if (thread->nccl.is_launching)
        send_library_end(thread);
    thread->nccl.is_launching = false;
    thread_leave(thread);
}
