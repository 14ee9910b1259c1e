/* Reads the payloads of NCCL's NVTX ranges, which works however NCCL was loaded. Their layouts come
 * from the schemas that it registers, by field name; what has none of those names is left alone. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "channel/records.h"

struct text;

/* Calls that launch together: one, or all between ncclGroupStart() and ncclGroupEnd(). */
struct nccl_group {
    struct collective_record merged;
    uint64_t bytes[2]; /* the second is of receives */
    uint32_t count, local_ranks;
    bool sizes_differ, kinds_differ, communicators_differ;
};

struct nccl_state {
    unsigned group_depth;
    bool is_launching;
    bool is_in_init; /* of ncclCommInitRank and its kin, which tell the true size */
    struct nccl_group group;
};

extern _Atomic(const struct text *) nccl_domain;

static inline bool nccl_owns(const struct text *domain)
{
    return domain && domain == atomic_load_explicit(&nccl_domain, memory_order_relaxed);
}

/* The pointers are to NVTX's nvtxPayloadSchemaAttr_t, nvtxEventAttributes_t and
 * nvtxPayloadData_t. */
void nccl_add_schema(const void *attributes);
void nccl_pushed(const char *name, const void *attributes); /* after the push */
void nccl_made_communicator(const void *payload);           /* before the pop */
void nccl_returned(void);                                   /* after the outermost pop */
