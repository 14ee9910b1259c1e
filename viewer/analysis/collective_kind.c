#include "analysis/collective_kind.h"

#include <string.h>

#include "base/signature.h"

/* The first whose word is in the name wins, so "reduce" comes after "allreduce". */
static const struct spelling {
    const char *word; /* in lower case, without underscores */
    struct collective_kind kind;
} spellings[] = {
    {"allreduce", {"AllReduce", true}},
    {"allgather", {"AllGather", true}},
    {"reducescatter", {"ReduceScatter", true}},
    {"alltoall", {"AllToAll", true}},
    {"barrier", {"Barrier", true}},
    {"notify", {"Notify", false}}, /* these three exchange a mixture of experts' tokens */
    {"dispatch", {"Dispatch", false}},
    {"combine", {"Combine", false}},
    {"broadcast", {"Broadcast", false}},
    {"sendrecv", {"SendRecv", false}},
    {"send", {"Send", false}},
    {"recv", {"Recv", false}},
    {"reduce", {"Reduce", false}},
    {"gather", {"Gather", false}},
    {"scatter", {"Scatter", false}},
};

static const struct collective_kind unknown = {"Unknown", false};

struct collective_kinds {
    const struct run *run;
    const struct collective_kind *by_name[]; /* NULL until asked */
};

const struct collective_kind *collective_kind_of_name(const char *name)
{
    g_autofree char *base = name_base(name);
    g_autoptr(GString) plain = g_string_ascii_down(g_string_new(name_unqualified(base)));

    g_string_replace(plain, "_", "", 0);
    g_string_replace(plain, "crossdevicereduce", "allreduce", 1); /* vLLM's */
    g_string_replace(plain, "all2all", "alltoall", 1);
    g_string_replace(plain, "bcast", "broadcast", 1);
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++)
        if (strstr(plain->str, spellings[i].word))
            return &spellings[i].kind;
    return NULL;
}

struct collective_kinds *collective_kinds_new(const struct run *run)
{
    size_t names = catalog_size(run->catalog, TABLE_STRING);
    struct collective_kinds *kinds = g_malloc0(sizeof *kinds + names * sizeof *kinds->by_name);

    kinds->run = run;
    return kinds;
}

void collective_kinds_free(struct collective_kinds *kinds)
{
    g_free(kinds);
}

static const struct collective_kind *named(struct collective_kinds *kinds, string_id name)
{
    if (!kinds->by_name[name]) {
        const struct collective_kind *kind =
            collective_kind_of_name(names_demangled(kinds->run->names, name));
        kinds->by_name[name] = kind ? kind : &unknown;
    }
    return kinds->by_name[name];
}

/* NCCL's own "ncclAllReduce", or PyTorch's "nccl:all_reduce". */
static const struct collective_kind *from_ranges(struct collective_kinds *kinds, site_id site)
{
    const struct catalog *catalog = kinds->run->catalog;

    for (scope_id id = catalog_site(catalog, site)->scope; id;) {
        const struct scope_row *scope = catalog_scope(catalog, id);
        if (g_str_has_prefix(catalog_text(catalog, scope->name), "nccl") &&
            named(kinds, scope->name) != &unknown)
            return named(kinds, scope->name);
        id = scope->outer;
    }
    return &unknown;
}

/* The kernel's name comes last: NCCL runs an all-to-all as SendRecv, and has generic kernels. */
const struct collective_kind *collective_kind_of(struct collective_kinds *kinds,
                                                 const struct gpu_row *work)
{
    const struct collective_kind *kind =
        named(kinds, catalog_collective(kinds->run->catalog, work->collective)->kind);

    if (kind == &unknown)
        kind = from_ranges(kinds, work->capture_site ? work->capture_site : work->site);
    return kind == &unknown ? named(kinds, work->name) : kind;
}

static int64_t element_size(const char *type)
{
    static const struct {
        const char *type;
        int64_t size;
    } sizes[] = {
        {"Float", 4}, {"BFloat16", 2}, {"Half", 2},         {"Double", 8},
        {"Long", 8},  {"Int", 4},      {"Short", 2},        {"Byte", 1},
        {"Char", 1},  {"Bool", 1},     {"ComplexFloat", 8}, {"ComplexDouble", 16},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
        if (g_str_equal(type, sizes[i].type))
            return sizes[i].size;
    return g_str_has_prefix(type, "Float8");
}

int64_t collective_bytes(const struct run *run, const struct gpu_row *work)
{
    const struct collective_row *row = catalog_collective(run->catalog, work->collective);
    int64_t elements = MAX(MAX(row->elements_in, row->elements_out), 0), bytes;

    return __builtin_mul_overflow(elements, element_size(run_text(run, row->element_type)), &bytes)
               ? 0
               : bytes;
}
