/* NCCL: communicators and collectives. A collective's kernel lasts until it has started on every
 * rank, and then for its transfer. Small broadcasts and gathers move data; nothing is reduced. */
#include "launch.h"
#include "nccl_ranges.h"
#include "rendezvous.h"

#include <glib.h>
#include <string.h>

enum nccl_result {
    NCCL_SUCCESS = 0,
    NCCL_CUDA_ERROR = 1,
    NCCL_SYSTEM_ERROR = 2,
    NCCL_INVALID_ARGUMENT = 4,
    NCCL_INVALID_USAGE = 5
};

enum {
    LATENCY_NS = 10000,
    BUS_BYTES_PER_NS = 300,
    CHANNELS = 24,
    NO_COLOR = -1
};

struct unique_id {
    char bytes[128];
};

struct communicator {
    uint64_t hash;
    int size, rank;
    uint32_t splits;
    struct rendezvous *rendezvous;
    struct communicator *pairs[MAX_RANKS]; /* for sends and receives, by peer; made at first use */
    const struct sim_driver *driver;
};

struct collective {
    enum nccl_call kind;
    const void *from;
    void *to;
    size_t count;
    unsigned type;
    int operation, root; /* or peer */
    struct communicator *communicator;
    CUstream stream;
};

static const struct {
    const char *name;
    bool reduces;
} kinds[] = {
    [NCCL_ALL_REDUCE] = {"AllReduce", true},
    [NCCL_ALL_GATHER] = {"AllGather", false},
    [NCCL_REDUCE_SCATTER] = {"ReduceScatter", true},
    [NCCL_BROADCAST] = {"Broadcast", false},
    [NCCL_REDUCE] = {"Reduce", true},
    [NCCL_SEND] = {"Send", false},
    [NCCL_RECV] = {"Recv", false},
};

/* By ncclDataType_t. */
static const struct {
    const char *name;
    size_t bytes;
} types[] = {{"u8", 1},  {"u8", 1},  {"u32", 4}, {"u32", 4},  {"u64", 8},    {"u64", 8},
             {"f16", 2}, {"f32", 4}, {"f64", 8}, {"bf16", 2}, {"f8e4m3", 1}, {"f8e5m2", 1}};

static __thread unsigned group_depth;
static __thread GArray *grouped;

/* Collectives */

static size_t bytes_of(const struct collective *collective)
{
    return collective->count * types[collective->type].bytes;
}

/* The bytes that cross each rank's link in a ring. */
static uint64_t bus_bytes(const struct collective *collective)
{
    uint64_t bytes = bytes_of(collective), ranks = collective->communicator->size;
    if (collective->kind == NCCL_ALL_REDUCE)
        return 2 * bytes * (ranks - 1) / ranks;
    if (collective->kind == NCCL_ALL_GATHER || collective->kind == NCCL_REDUCE_SCATTER)
        return bytes * (ranks - 1);
    return bytes;
}

static uint64_t wait_for_peers(void *data, uint64_t start)
{
    const struct communicator *communicator = data;
    rendezvous_outgoing(communicator->rendezvous)->start = start;
    if (!rendezvous_meet(communicator->rendezvous))
        return NEVER;
    for (int rank = 0; rank < communicator->size; rank++)
        start = MAX(start, rendezvous_incoming(communicator->rendezvous, rank)->start);
    return start;
}

/* Data travels with the meeting, so a collective that moves any holds its caller until then. */
static bool send_data(const struct collective *collective)
{
    const struct communicator *communicator = collective->communicator;
    size_t bytes = bytes_of(collective);
    if (kinds[collective->kind].reduces || collective->kind >= NCCL_SEND || !sim_moves_data(bytes))
        return false;
    communicator->driver->finish_collectives();
    communicator->driver->read_contents(rendezvous_outgoing(communicator->rendezvous)->data,
                                        (CUdeviceptr)collective->from, bytes);
    return true;
}

static void receive_data(const struct collective *collective)
{
    const struct communicator *communicator = collective->communicator;
    const struct sim_driver *driver = communicator->driver;
    CUdeviceptr to = (CUdeviceptr)collective->to;
    size_t bytes = bytes_of(collective);
    driver->finish_collectives();
    for (int rank = 0; rank < communicator->size; rank++) {
        const uint8_t *data = rendezvous_incoming(communicator->rendezvous, rank)->data;
        if (collective->kind == NCCL_ALL_GATHER)
            driver->write_contents(to + rank * bytes, data, bytes);
        else if (rank == collective->root)
            driver->write_contents(to, data, bytes);
    }
}

static enum nccl_result join(struct communicator **communicator, uint64_t hash, int size, int rank);

/* A send lasts until its receive has begun, however small it is. */
static struct communicator *participants(const struct collective *collective)
{
    struct communicator *whole = collective->communicator;
    int own = whole->rank, peer = collective->root;

    if (collective->kind < NCCL_SEND)
        return whole;
    if (!whole->pairs[peer])
        join(&whole->pairs[peer],
             ~whole->hash + (uint64_t)(MIN(own, peer) * MAX_RANKS + MAX(own, peer)) * 65537, 2,
             own > peer);
    return whole->pairs[peer];
}

static enum nccl_result launch(struct collective *collective)
{
    bool reduces = kinds[collective->kind].reduces;
    g_autofree char *name =
        collective->kind >= NCCL_SEND
            ? g_strdup("ncclDevKernel_SendRecv")
            : g_strdup_printf("ncclDevKernel_%s%s%s_RING_LL", kinds[collective->kind].name,
                              reduces ? "_Sum_" : "", reduces ? types[collective->type].name : "");
    g_autofree char *mangled =
        g_strdup_printf("_Z%zu%s24ncclDevKernelArgsStorageILm4096EE", strlen(name), name);
    struct sim_timing timing = {LATENCY_NS + bus_bytes(collective) / BUS_BYTES_PER_NS,
                                wait_for_peers, participants(collective)};
    if (!timing.data)
        return NCCL_SYSTEM_ERROR;
    bool moves_data = send_data(collective);
    if (library_launch(mangled, CHANNELS, collective->stream, &timing))
        return NCCL_CUDA_ERROR;
    if (moves_data)
        receive_data(collective);
    return NCCL_SUCCESS;
}

static void announce(const struct collective *collective)
{
    bool rooted = collective->kind == NCCL_BROADCAST || collective->kind >= NCCL_REDUCE;
    struct collective_payload payload = {collective->communicator->hash, bytes_of(collective),
                                         rooted ? collective->root : collective->operation,
                                         collective->operation};
    g_autofree char *name = g_strconcat("nccl", kinds[collective->kind].name, NULL);
    range_push_collective(name, collective->kind, &payload);
}

static enum nccl_result submit(struct collective collective)
{
    if (!collective.communicator || collective.type >= G_N_ELEMENTS(types) || collective.root < 0 ||
        collective.root >= collective.communicator->size)
        return NCCL_INVALID_ARGUMENT;

    enum nccl_result result = NCCL_SUCCESS;
    announce(&collective);
    if (collective.count && group_depth)
        g_array_append_val(grouped, collective);
    else if (collective.count)
        result = launch(&collective);
    range_pop();
    return result;
}

EXPORT enum nccl_result ncclGroupStart(void)
{
    range_push(__func__);
    if (!group_depth++)
        grouped = g_array_new(false, false, sizeof(struct collective));
    range_pop();
    return NCCL_SUCCESS;
}

EXPORT enum nccl_result ncclGroupEnd(void)
{
    if (!group_depth)
        return NCCL_INVALID_USAGE;

    g_autoptr(GArray) collectives = --group_depth ? NULL : g_steal_pointer(&grouped);
    enum nccl_result result = NCCL_SUCCESS;
    range_push(__func__);
    for (guint i = 0; collectives && i < collectives->len && !result; i++)
        result = launch(&g_array_index(collectives, struct collective, i));
    range_pop();
    return result;
}

EXPORT enum nccl_result ncclAllReduce(const void *from, void *to, size_t count, unsigned type,
                                      int operation, struct communicator *communicator,
                                      CUstream stream)
{
    return submit((struct collective){NCCL_ALL_REDUCE, from, to, count, type, operation, 0,
                                      communicator, stream});
}

EXPORT enum nccl_result ncclReduceScatter(const void *from, void *to, size_t count, unsigned type,
                                          int operation, struct communicator *communicator,
                                          CUstream stream)
{
    return submit((struct collective){NCCL_REDUCE_SCATTER, from, to, count, type, operation, 0,
                                      communicator, stream});
}

EXPORT enum nccl_result ncclReduce(const void *from, void *to, size_t count, unsigned type,
                                   int operation, int root, struct communicator *communicator,
                                   CUstream stream)
{
    return submit((struct collective){NCCL_REDUCE, from, to, count, type, operation, root,
                                      communicator, stream});
}

EXPORT enum nccl_result ncclAllGather(const void *from, void *to, size_t count, unsigned type,
                                      struct communicator *communicator, CUstream stream)
{
    return submit(
        (struct collective){NCCL_ALL_GATHER, from, to, count, type, 0, 0, communicator, stream});
}

EXPORT enum nccl_result ncclBroadcast(const void *from, void *to, size_t count, unsigned type,
                                      int root, struct communicator *communicator, CUstream stream)
{
    return submit(
        (struct collective){NCCL_BROADCAST, from, to, count, type, 0, root, communicator, stream});
}

EXPORT enum nccl_result ncclBcast(void *data, size_t count, unsigned type, int root,
                                  struct communicator *communicator, CUstream stream)
{
    return ncclBroadcast(data, data, count, type, root, communicator, stream);
}

EXPORT enum nccl_result ncclSend(const void *from, size_t count, unsigned type, int peer,
                                 struct communicator *communicator, CUstream stream)
{
    return submit(
        (struct collective){NCCL_SEND, from, NULL, count, type, 0, peer, communicator, stream});
}

EXPORT enum nccl_result ncclRecv(void *to, size_t count, unsigned type, int peer,
                                 struct communicator *communicator, CUstream stream)
{
    return submit(
        (struct collective){NCCL_RECV, NULL, to, count, type, 0, peer, communicator, stream});
}

/* Communicators */

static enum nccl_result join(struct communicator **communicator, uint64_t hash, int size, int rank)
{
    if (size > MAX_RANKS || rank < 0 || rank >= size)
        return NCCL_INVALID_ARGUMENT;
    const struct sim_driver *driver = library_driver();
    if (!driver)
        return NCCL_CUDA_ERROR;
    struct communicator joined = {
        hash, size, rank, 0, rendezvous_open(hash, size, rank), .driver = driver};
    if (!joined.rendezvous)
        return NCCL_SYSTEM_ERROR;
    *communicator = g_memdup2(&joined, sizeof joined);
    return NCCL_SUCCESS;
}

EXPORT enum nccl_result ncclGetUniqueId(struct unique_id *id)
{
    uint32_t random[2] = {g_random_int(), g_random_int()};
    *id = (struct unique_id){0};
    memcpy(id->bytes, random, sizeof random);
    return NCCL_SUCCESS;
}

static enum nccl_result init_rank(const char *name, struct communicator **communicator, int size,
                                  const struct unique_id *id, int rank)
{
    struct communicator_payload payload = {.size = size, .rank = rank, .device = library_device()};
    memcpy(&payload.communicator, id->bytes, sizeof payload.communicator);
    range_push(name);
    enum nccl_result result = join(communicator, payload.communicator, size, rank);
    range_pop_communicator(NCCL_COMM_INIT_RANK, &payload);
    return result;
}

EXPORT enum nccl_result ncclCommInitRank(struct communicator **communicator, int size,
                                         struct unique_id id, int rank)
{
    return init_rank(__func__, communicator, size, &id, rank);
}

/* It blocks even if asked not to, which a caller that polls cannot tell. */
EXPORT enum nccl_result ncclCommInitRankConfig(struct communicator **communicator, int size,
                                               struct unique_id id, int rank,
                                               void *config G_GNUC_UNUSED)
{
    return init_rank(__func__, communicator, size, &id, rank);
}

EXPORT enum nccl_result ncclCommSplit(struct communicator *parent, int color, int key,
                                      struct communicator **child, void *config G_GNUC_UNUSED)
{
    struct choice {
        int color, key;
    } own = {color, key}, other;
    parent->driver->finish_collectives();
    memcpy(rendezvous_outgoing(parent->rendezvous)->data, &own, sizeof own);
    if (!rendezvous_meet(parent->rendezvous))
        return NCCL_SYSTEM_ERROR;

    int size = 0, rank = 0;
    for (int i = 0; i < parent->size; i++) {
        memcpy(&other, rendezvous_incoming(parent->rendezvous, i)->data, sizeof other);
        if (other.color != color)
            continue;
        size++;
        rank += other.key < key || (other.key == key && i < parent->rank);
    }
    uint64_t hash = parent->hash * 31 + ((uint64_t)++parent->splits << 32) + (uint32_t)color;
    *child = NULL;
    if (color == NO_COLOR)
        return NCCL_SUCCESS;

    struct split_payload payload = {
        hash, parent->hash, parent->size, parent->rank, library_device(), color, key};
    range_push(__func__);
    enum nccl_result result = join(child, hash, size, rank);
    range_pop_communicator(NCCL_COMM_SPLIT, &payload);
    return result;
}

EXPORT enum nccl_result ncclCommCount(const struct communicator *communicator, int *size)
{
    *size = communicator->size;
    return NCCL_SUCCESS;
}

EXPORT enum nccl_result ncclCommUserRank(const struct communicator *communicator, int *rank)
{
    *rank = communicator->rank;
    return NCCL_SUCCESS;
}

EXPORT enum nccl_result ncclCommGetAsyncError(const struct communicator *communicator,
                                              enum nccl_result *error)
{
    *error = NCCL_SUCCESS;
    return communicator ? NCCL_SUCCESS : NCCL_INVALID_ARGUMENT;
}

EXPORT enum nccl_result ncclCommFinalize(const struct communicator *communicator)
{
    return communicator ? NCCL_SUCCESS : NCCL_INVALID_ARGUMENT;
}

EXPORT enum nccl_result ncclCommDestroy(struct communicator *communicator)
{
    if (!communicator)
        return NCCL_SUCCESS;
    communicator->driver->finish_collectives();
    for (int peer = 0; peer < communicator->size; peer++) {
        if (communicator->pairs[peer])
            rendezvous_close(communicator->pairs[peer]->rendezvous);
        g_free(communicator->pairs[peer]);
    }
    rendezvous_close(communicator->rendezvous);
    g_free(communicator);
    return NCCL_SUCCESS;
}

/* Frees nothing: a collective may still be waiting for its peers. */
EXPORT enum nccl_result ncclCommAbort(struct communicator *communicator G_GNUC_UNUSED)
{
    return NCCL_SUCCESS;
}

EXPORT enum nccl_result ncclGetVersion(int *version)
{
    *version = 22809;
    return NCCL_SUCCESS;
}

EXPORT const char *ncclGetErrorString(enum nccl_result result)
{
    g_autofree char *text = g_strdup_printf("error %d from the simulated NCCL", result);
    return g_intern_string(text);
}

EXPORT const char *ncclGetLastError(const struct communicator *communicator G_GNUC_UNUSED)
{
    return "";
}
