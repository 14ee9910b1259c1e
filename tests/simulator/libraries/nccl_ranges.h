/* The NVTX ranges with which NCCL 2.28 describes its calls, in its own domain. */
#pragma once

#include <stdint.h>

/* Each is also the number of its schema. */
enum nccl_call {
    NCCL_COMM_INIT_RANK = 0,
    NCCL_ALL_GATHER = 4,
    NCCL_ALL_REDUCE = 5,
    NCCL_BROADCAST = 6,
    NCCL_REDUCE_SCATTER = 7,
    NCCL_REDUCE = 8,
    NCCL_SEND = 9,
    NCCL_RECV = 10,
    NCCL_COMM_SPLIT = 13
};

struct collective_payload {
    uint64_t communicator, bytes;
    int32_t root_or_operation, operation; /* a Reduce has both, an AllGather neither; or a peer */
};

struct communicator_payload {
    uint64_t communicator;
    int32_t size, rank, device;
};

/* The size and rank are the parent's. */
struct split_payload {
    uint64_t communicator, parent;
    int32_t size, rank, device, color, key;
};

void range_push(const char *name);
void range_push_collective(const char *name, enum nccl_call call,
                           const struct collective_payload *payload);
void range_pop(void);
/* A communicator's hash is only known once it has been made. */
void range_pop_communicator(enum nccl_call call, const void *payload);
