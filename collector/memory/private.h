/* What allocations.c and tensors.c have in common. */
#pragma once

#include "memory.h"
#include "tracefile/live_allocations.h"

enum {
    MAX_LIVE = 1 << 18, /* in each set */
    MAX_DEVICES = 128,  /* PyTorch numbers them in a signed byte */
};

struct live_block {
    int64_t address, start, bytes;
    int32_t thread;
    int32_t device; /* whose context owns it, even if it is the host's memory */
    uint32_t site;
    uint8_t kind, flags;
    bool is_written;
};

struct memory {
    struct tables *tables;
    struct facts *facts;
    struct live_allocations *allocations, *tensors; /* of struct live_block */
    struct allocator_totals {
        int64_t allocated, reserved;
    } totals[MAX_DEVICES];
};

struct memory_row live_block_row(const struct live_block *block);

/* Writes, as restated, the blocks of one set that the trace has had before, or else the others. */
void memory_write_live(struct memory *memory, struct live_allocations *set, bool those_written,
                       int64_t time);
