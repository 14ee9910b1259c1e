/* Where the ranks of one communicator meet: shared memory, so all are on one machine. */
#pragma once

#include "simulator.h"

enum {
    MAX_RANKS = 64
};

struct message {
    uint64_t start; /* of the sender's kernel */
    uint8_t data[SMALL_COPY_BYTES];
};

struct rendezvous;

/* Waits until all `size` ranks have opened `id`. NULL if they do not, or on failure. */
struct rendezvous *rendezvous_open(uint64_t id, int size, int rank);
void rendezvous_close(struct rendezvous *rendezvous);

/* This rank's message for the next meeting, to be filled in first. */
struct message *rendezvous_outgoing(struct rendezvous *rendezvous);
/* Waits for all ranks. False once one has stayed away for CUDA_SIM_PEER_TIMEOUT_MS. */
bool rendezvous_meet(struct rendezvous *rendezvous);
/* What a rank brought to the last meeting. Valid until this rank's next. */
const struct message *rendezvous_incoming(const struct rendezvous *rendezvous, int rank);
