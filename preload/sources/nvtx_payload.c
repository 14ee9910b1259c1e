/* NVTX's payload extension. Its pushes and pops pair with the plain ones, so they must be followed
 * even though their payloads, which may hold a name, are not read. */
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

static int pop(const struct text *domain, IGNORED_PAYLOADS)
{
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

EXPORT int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *module);

int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *module)
{
    if (module->moduleId != NVTX_EXT_PAYLOAD_MODULEID || !module->segmentsCount ||
        module->segments->slotCount <= NVTX3EXT_CBID_nvtxRangeEndPayload)
        return 1;

    intptr_t *slots = module->segments->functionSlots;
    slots[NVTX3EXT_CBID_nvtxMarkPayload] = (intptr_t)mark;
    slots[NVTX3EXT_CBID_nvtxRangePushPayload] = (intptr_t)push;
    slots[NVTX3EXT_CBID_nvtxRangePopPayload] = (intptr_t)pop;
    slots[NVTX3EXT_CBID_nvtxRangeStartPayload] = (intptr_t)start;
    slots[NVTX3EXT_CBID_nvtxRangeEndPayload] = (intptr_t)end;
    return 1;
}
