#include "nccl_ranges.h"

#include <glib.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#define ENTRY(kind, label, payload, field)                       \
    {                                                            \
        .type = NVTX_PAYLOAD_ENTRY_TYPE_##kind, .name = (label), \
        .offset = offsetof(struct payload, field)                \
    }
#define COMMUNICATOR ENTRY(UINT64, "NCCL communicator ID", collective_payload, communicator)
#define BYTES ENTRY(SIZE, "Message size [bytes]", collective_payload, bytes)
#define ROOT ENTRY(INT, "Root", collective_payload, root_or_operation)
#define PEER ENTRY(INT, "Peer rank", collective_payload, root_or_operation)
#define OPERATION(field) ENTRY(INT, "Reduction operation", collective_payload, field)

static const struct {
    size_t size, count;
    nvtxPayloadSchemaEntry_t entries[7];
} schemas[] = {
    [NCCL_COMM_INIT_RANK] = {24,
                             4,
                             {COMMUNICATOR, ENTRY(INT, "No. of ranks", communicator_payload, size),
                              ENTRY(INT, "Rank", communicator_payload, rank),
                              ENTRY(INT, "CUDA device", communicator_payload, device)}},
    [NCCL_ALL_GATHER] = {16, 2, {COMMUNICATOR, BYTES}},
    [NCCL_ALL_REDUCE] = {24, 3, {COMMUNICATOR, BYTES, OPERATION(root_or_operation)}},
    [NCCL_BROADCAST] = {24, 3, {COMMUNICATOR, BYTES, ROOT}},
    [NCCL_REDUCE_SCATTER] = {24, 3, {COMMUNICATOR, BYTES, OPERATION(root_or_operation)}},
    [NCCL_REDUCE] = {24, 4, {COMMUNICATOR, BYTES, ROOT, OPERATION(operation)}},
    [NCCL_SEND] = {24, 3, {COMMUNICATOR, BYTES, PEER}},
    [NCCL_RECV] = {24, 3, {COMMUNICATOR, BYTES, PEER}},
    [NCCL_COMM_SPLIT] =
        {40,
         7,
         {COMMUNICATOR, ENTRY(UINT64, "Parent NCCL communicator ID", split_payload, parent),
          ENTRY(INT, "No. of ranks", split_payload, size), ENTRY(INT, "Rank", split_payload, rank),
          ENTRY(INT, "CUDA device", split_payload, device),
          ENTRY(INT, "Color", split_payload, color), ENTRY(INT, "Key", split_payload, key)}},
};

static gpointer create_domain(gpointer unused G_GNUC_UNUSED)
{
    nvtxDomainHandle_t created = nvtxDomainCreateA("NCCL");
    for (size_t call = 0; call < G_N_ELEMENTS(schemas); call++) {
        nvtxPayloadSchemaAttr_t schema = {
            .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
                         NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                         NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES |
                         NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE |
                         NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID,
            .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
            .entries = schemas[call].entries,
            .numEntries = schemas[call].count,
            .payloadStaticSize = schemas[call].size,
            .schemaId = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + call,
        };
        if (schema.numEntries)
            nvtxPayloadSchemaRegister(created, &schema);
    }
    return created;
}

static nvtxDomainHandle_t domain(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, create_domain, NULL);
}

static nvtxPayloadData_t data_of(enum nccl_call call, const void *payload)
{
    return (nvtxPayloadData_t){NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + call, schemas[call].size,
                               payload};
}

static void push(const char *name, const nvtxPayloadData_t *data)
{
    nvtxEventAttributes_t attributes = {.version = NVTX_VERSION,
                                        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                        .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                        .message.ascii = name};
    if (data) {
        attributes.payloadType = NVTX_PAYLOAD_TYPE_EXT;
        attributes.reserved0 = 1;
        attributes.payload.ullValue = (uintptr_t)data;
    }
    nvtxDomainRangePushEx(domain(), &attributes);
}

void range_push(const char *name)
{
    push(name, NULL);
}

void range_push_collective(const char *name, enum nccl_call call,
                           const struct collective_payload *payload)
{
    nvtxPayloadData_t data = data_of(call, payload);
    push(name, &data);
}

void range_pop(void)
{
    nvtxDomainRangePop(domain());
}

void range_pop_communicator(enum nccl_call call, const void *payload)
{
    nvtxPayloadData_t data = data_of(call, payload);
    nvtxRangePopPayload(domain(), &data, 1);
}
