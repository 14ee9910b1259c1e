#include "library_calls.h"

#include <inttypes.h>
#include <string.h>

#include "tracefile/wide_hash.h"

enum {
    /* A launch is remembered for this many ids: far more than a GPU's queues and CUPTI hold. */
    LAUNCHES = 1 << 19,
    NODES_PER_GENERATION = 1 << 18,
};

struct purpose {
    uint32_t correlation; /* of a launch */
    uint32_t number;      /* it wraps alike on every rank */
    uint32_t product, collective;
};

/* What a lane's next kernel is for, and what those after it are. */
struct open_library_call {
    struct purpose next, later;
};

struct library_calls {
    struct tables *tables;
    struct facts *facts;
    struct ranges *ranges;
    struct open_library_call open[CHANNEL_MAX_LANES];
    struct purpose *launches;        /* by correlation id; NULL until the first */
    GHashTable *nodes, *older_nodes; /* struct purpose by id. They age out, as in work.c */
};

static GHashTable *new_nodes(void)
{
    return g_hash_table_new_full(wide_hash, NULL, NULL, g_free);
}

struct library_calls *library_calls_new(struct tables *tables, struct facts *facts,
                                        struct ranges *ranges)
{
    struct library_calls *calls = g_new0(struct library_calls, 1);

    calls->tables = tables;
    calls->facts = facts;
    calls->ranges = ranges;
    calls->nodes = new_nodes();
    calls->older_nodes = new_nodes();
    return calls;
}

void library_calls_free(struct library_calls *calls)
{
    g_hash_table_unref(calls->nodes);
    g_hash_table_unref(calls->older_nodes);
    g_free(calls->launches);
    g_free(calls);
}

void library_calls_check_module(struct library_calls *calls, const char *path)
{
    const char *name = strstr(path, "libcublas"), *version = name ? strstr(name, ".so.") : NULL;
    guint64 major = version ? g_ascii_strtoull(version + strlen(".so."), NULL, 10) : 0;

    if (major && major != 12 && major != 13)
        facts_note(calls->facts, NOTE_INFO,
                   "This cuBLAS is neither version 12 nor 13, so its products have no shapes.");
}

/* By cudaDataType. */
static enum number_type stored_type(unsigned type)
{
    static const uint8_t types[] = {
        [0] = NUMBER_FP32,      [1] = NUMBER_FP64,       [2] = NUMBER_FP16,   [3] = NUMBER_INT8,
        [4] = NUMBER_COMPLEX64, [5] = NUMBER_COMPLEX128, [10] = NUMBER_INT32, [14] = NUMBER_BF16,
        [28] = NUMBER_FP8,      [29] = NUMBER_FP8,       [31] = NUMBER_FP6,   [32] = NUMBER_FP6,
        [33] = NUMBER_FP4,
    };

    return type < G_N_ELEMENTS(types) ? types[type] : NUMBER_UNKNOWN;
}

/* By cublasComputeType_t. Emulation runs at the rate of no one type. */
static enum number_type multiplied_type(enum number_type input, unsigned compute_type)
{
    enum {
        FAST_16F = 74,
        FAST_16BF,
        FAST_TF32 = 77,
        FIRST_EMULATED
    };

    if (compute_type >= FIRST_EMULATED)
        return NUMBER_UNKNOWN;
    if (input != NUMBER_FP32)
        return input;
    return compute_type == FAST_TF32   ? NUMBER_TF32
           : compute_type == FAST_16F  ? NUMBER_FP16
           : compute_type == FAST_16BF ? NUMBER_BF16
                                       : NUMBER_FP32;
}

void library_calls_begin_product(struct library_calls *calls, const struct lane_reader *lane,
                                 const struct product_record *record)
{
    struct open_library_call *open = &calls->open[lane->index];
    struct product_row row = {
        record->m,
        record->n,
        record->k,
        record->batch,
        .type = multiplied_type(stored_type(record->input_type), record->compute_type),
        .input_type = stored_type(record->input_type),
        .output_type = stored_type(record->output_type),
        .flags = record->unaligned * PRODUCT_UNALIGNED_M & PRODUCT_UNALIGNED,
    };

    *open = (struct open_library_call){0};
    open->next.product = tables_intern(calls->tables, TABLE_PRODUCT, &row);
    row.flags |= PRODUCT_CONTINUED;
    open->later.product = tables_intern(calls->tables, TABLE_PRODUCT, &row);
}

static struct collective_row collective_of(struct tables *tables,
                                           const struct collective_record *record)
{
#define AS_NAME(call) [COLLECTIVE_##call] = #call,
    static const char *const names[] = {COLLECTIVE_CALLS(AS_NAME)};
    char hash[sizeof "0123456789abcdef"] = "";

    if (record->communicator)
        g_snprintf(hash, sizeof hash, "%016" PRIx64, record->communicator);
    return (struct collective_row){
        .kind =
            tables_string(tables, record->call < G_N_ELEMENTS(names) ? names[record->call] : ""),
        .group = tables_string(tables, hash),
        .group_size = MAX(record->size, 0),
        .bytes = (int64_t)(record->bytes & INT64_MAX),
        .group_order = record->order,
        .peer = MAX(record->peer, 0),
    };
}

void library_calls_add_collective(struct library_calls *calls, const struct lane_reader *lane,
                                  const struct collective_record *record)
{
    struct collective_row row = collective_of(calls->tables, record);
    struct purpose whole = {.number = (uint32_t)record->number,
                            .collective = tables_intern(calls->tables, TABLE_COLLECTIVE, &row)};
    struct open_library_call *open = &calls->open[lane->index];

    if (record->subject == SUBJECT_RANGE)
        return ranges_set_collective(calls->ranges, lane, whole.collective, whole.number);
    *open = (struct open_library_call){.next = whole};
    if (record->subject == SUBJECT_FIRST_KERNEL)
        row.bytes = 0;
    open->later.collective = tables_intern(calls->tables, TABLE_COLLECTIVE, &row);
}

void library_calls_end(struct library_calls *calls, const struct lane_reader *lane)
{
    calls->open[lane->index] = (struct open_library_call){0};
}

static bool is_known(const struct purpose *purpose)
{
    return purpose && (purpose->product || purpose->collective);
}

void library_calls_add_call(struct library_calls *calls, const struct lane_reader *lane,
                            const struct call_record *record)
{
    struct open_library_call *open = &calls->open[lane->index];

    if (!is_known(&open->next) || record->effect != EFFECT_KERNEL || record->result)
        return;
    if (!calls->launches)
        calls->launches = g_new0(struct purpose, LAUNCHES);
    open->next.correlation = record->correlation;
    calls->launches[record->correlation % LAUNCHES] = open->next;
    open->next = open->later;
}

static const struct purpose *purpose_of_node(const struct library_calls *calls, uint64_t node)
{
    return g_hash_table_lookup(calls->nodes, GSIZE_TO_POINTER(node))
               ?: g_hash_table_lookup(calls->older_nodes, GSIZE_TO_POINTER(node));
}

/* A node is announced inside the launch that captures it, so before that call's record. */
void library_calls_add_graph_node(struct library_calls *calls, const struct lane_reader *lane,
                                  const struct graph_node_record *record)
{
    const struct purpose *known = record->original ? purpose_of_node(calls, record->original)
                                                   : &calls->open[lane->index].next;

    if (!is_known(known))
        return;

    struct purpose *copy = g_memdup2(known, sizeof *known);
    if (g_hash_table_size(calls->nodes) >= NODES_PER_GENERATION) {
        g_hash_table_unref(calls->older_nodes);
        calls->older_nodes = calls->nodes;
        calls->nodes = new_nodes();
    }
    g_hash_table_insert(calls->nodes, GSIZE_TO_POINTER(record->node), copy);
}

void library_calls_describe(const struct library_calls *calls, struct gpu_row *row)
{
    const struct purpose *purpose = NULL;

    if (row->kind != GPU_KERNEL)
        return;
    if (row->graph_node)
        purpose = purpose_of_node(calls, row->graph_node);
    else if (calls->launches && row->correlation)
        purpose = &calls->launches[row->correlation % LAUNCHES];
    if (purpose && (row->graph_node || purpose->correlation == row->correlation)) {
        row->product = purpose->product;
        row->collective = purpose->collective;
        row->collective_number = purpose->number;
    }
}

static void move_purpose(struct purpose *purpose, struct catalog_copier *copier)
{
    if (!is_known(purpose))
        return;
    purpose->product = catalog_copy(copier, TABLE_PRODUCT, purpose->product);
    purpose->collective = catalog_copy(copier, TABLE_COLLECTIVE, purpose->collective);
}

static void move_node(void *node G_GNUC_UNUSED, void *purpose, void *copier)
{
    move_purpose(purpose, copier);
}

void library_calls_move(struct library_calls *calls, struct catalog_copier *copier)
{
    for (size_t i = 0; i < CHANNEL_MAX_LANES; i++) {
        move_purpose(&calls->open[i].next, copier);
        move_purpose(&calls->open[i].later, copier);
    }
    g_hash_table_foreach(calls->nodes, move_node, copier);
    g_hash_table_foreach(calls->older_nodes, move_node, copier);
    for (size_t i = 0; calls->launches && i < LAUNCHES; i++)
        move_purpose(&calls->launches[i], copier);
}
