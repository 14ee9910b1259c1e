/* NVTX's payload extension. Its pushes and pops pair with the plain ones, so they must be followed
 * even though their payloads, which may hold a name, are not read. Only NCCL's are. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExtPayload.h>

#define NVTX_EXT_TYPES_GUARD
#include <nvtx3/nvtxDetail/nvtxExtTypes.h>

#include "send.h"

static const struct text name = {"(payload)", sizeof "(payload)" - 1, UINT64_C(0x9a710ad9a710ad00)};

#define IGNORED_PAYLOADS \
    __attribute__((unused)) const nvtxPayloadData_t *payloads, __attribute__((unused)) size_t count

static void mark(const struct text *domain, IGNORED_PAYLOADS)
{
    range_mark(domain, &name);
}

static int push(const struct text *domain, IGNORED_PAYLOADS)
{
    return range_push(domain, &name);
}

static int pop(const struct text *domain, const nvtxPayloadData_t *payloads, size_t count)
{
    if (nccl_owns(domain) && count)
        nccl_made_communicator(payloads);
    return range_pop(domain);
}

static nvtxRangeId_t start(const struct text *domain, IGNORED_PAYLOADS)
{
    return range_start(domain, &name);
}

static void end(const struct text *domain, nvtxRangeId_t id, IGNORED_PAYLOADS)
{
    (void)domain;
    range_end(id);
}

static uint64_t register_schema(const struct text *domain, const nvtxPayloadSchemaAttr_t *schema)
{
    static _Atomic uint64_t next_id = NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START;

    if (!schema || !(schema->fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID))
        return next_id++;
    if (nccl_owns(domain))
        nccl_add_schema(schema);
    return schema->schemaId;
}

EXPORT int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *module);

int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *module)
{
    if (module->moduleId != NVTX_EXT_PAYLOAD_MODULEID || !module->segmentsCount ||
        module->segments->slotCount <= NVTX3EXT_CBID_nvtxRangeEndPayload)
        return 1;

    intptr_t *slots = module->segments->functionSlots;
    slots[NVTX3EXT_CBID_nvtxPayloadSchemaRegister] = (intptr_t)register_schema;
    slots[NVTX3EXT_CBID_nvtxMarkPayload] = (intptr_t)mark;
    slots[NVTX3EXT_CBID_nvtxRangePushPayload] = (intptr_t)push;
    slots[NVTX3EXT_CBID_nvtxRangePopPayload] = (intptr_t)pop;
    slots[NVTX3EXT_CBID_nvtxRangeStartPayload] = (intptr_t)start;
    slots[NVTX3EXT_CBID_nvtxRangeEndPayload] = (intptr_t)end;
    return 1;
}
