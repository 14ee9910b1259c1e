#include "analysis/memory/owners.h"

#include <string.h>

#include "base/order.h"
#include "base/stats.h"

/* Parts of the names of caching allocators' functions and, for stripped ones, binaries. */
static const char *const cache_marks[] = {
    "CachingAllocator",       /* PyTorch */
    "CachingHostAllocator",   /* PyTorch, for pinned memory */
    "/libc10_cuda.so",        /* PyTorch */
    "BFCAllocator",           /* TensorFlow, JAX */
    "BFCArena",               /* ONNX Runtime */
    "/cupy/cuda/memory.",     /* CuPy */
    "AutoGrowthBestFit",      /* Paddle */
    "PooledStorageManager",   /* MXNet */
    "pool_memory_resource",   /* RMM */
    "arena_memory_resource",  /* RMM */
    "CachingDeviceAllocator", /* CUB */
    "ggml_cuda_pool",         /* llama.cpp */
};

const char *memory_owner_name(enum memory_owner owner)
{
    static const char *const names[MEMORY_OWNERS] = {
        [OWNER_UNKNOWN] = "unknown", [OWNER_PROGRAM] = "program", [OWNER_LIBRARY] = "library",
        [OWNER_CACHE] = "cache",     [OWNER_TENSORS] = "tensors",
    };
    return names[owner];
}

static bool is_of_cache(const struct shown_frame *frame)
{
    for (size_t i = 0; frame->kind == SHOWN_NATIVE && i < G_N_ELEMENTS(cache_marks); i++)
        if (strstr(frame->name, cache_marks[i]) ||
            (frame->module && strstr(frame->module, cache_marks[i])))
            return true;
    return false;
}

/* The operator that called one of these says more about what the memory is for. */
static bool only_allocates(const char *name)
{
    return g_str_has_prefix(name, "aten::empty") || g_str_has_prefix(name, "aten::new_empty") ||
           g_str_has_prefix(name, "aten::resize_");
}

static void describe(struct memory_share *share, struct attribution *attribution)
{
    const struct user_line *line = attribution_line(attribution, share->site);
    const GArray *frames =
        attribution_frames(attribution, &(struct launch_place){.site = share->site});
    bool is_cached = false;

    for (guint i = 0; i < frames->len; i++) {
        const struct shown_frame *frame = &g_array_index(frames, struct shown_frame, i);

        if ((frame->kind == SHOWN_OPERATOR || frame->kind == SHOWN_RANGE) &&
            !(share->inside && only_allocates(frame->name)))
            share->inside = frame->name;
        if (frame->kind == SHOWN_NOTE && g_str_equal(frame->name, BACKWARD_NOTE) &&
            i + 1 == frames->len)
            share->inside = "backward";
        if (frame->origin != ORIGIN_OWN)
            continue;
        is_cached |= is_of_cache(frame);
        if (frame->kind == SHOWN_NATIVE)
            share->owner = frame->library ? OWNER_LIBRARY : OWNER_PROGRAM;
        else if (frame->kind == SHOWN_PYTHON)
            share->owner = OWNER_UNKNOWN;
    }
    if (share->usage->of_framework)
        share->owner = OWNER_TENSORS;
    else if (is_cached)
        share->owner = OWNER_CACHE;
    share->line = line && shown_is_code(&line->frame) ? line->text : NULL;
}

static int compare_places(const void *left, const void *right)
{
    const struct memory_share *a = left, *b = right;
    int order = g_strcmp0(a->line, b->line);

    order = order ? order : g_strcmp0(a->inside, b->inside);
    return order ? order : (int)a->owner - (int)b->owner;
}

static int compare_sizes(const void *left, const void *right)
{
    const struct memory_share *a = left, *b = right;

    return compare_int64(b->amount.bytes, a->amount.bytes);
}

/* The sorts are stable, so the first of each place is its largest. */
static void merge_places(GArray *shares)
{
    struct memory_share *all = (struct memory_share *)shares->data;
    guint kept = 0;

    g_array_sort(shares, compare_sizes);
    g_array_sort(shares, compare_places);
    for (guint i = 0; i < shares->len; i++) {
        if (!kept || compare_places(&all[kept - 1], &all[i])) {
            all[kept++] = all[i];
            continue;
        }
        add_saturating(&all[kept - 1].amount.bytes, all[i].amount.bytes);
        all[kept - 1].amount.count += all[i].amount.count;
        all[kept - 1].site_count++;
    }
    g_array_set_size(shares, kept);
}

static GArray *shares_of(const struct memory_usage *usage, enum memory_moment moment, bool by_site,
                         struct attribution *attribution)
{
    GArray *shares = g_array_new(FALSE, FALSE, sizeof(struct memory_share));
    struct memory_share unseen = {
        .usage = usage,
        .amount.bytes = memory_level_at(usage, moment),
        .owner = usage->of_framework ? OWNER_TENSORS : OWNER_UNKNOWN,
    };

    for (guint i = 0; i < usage->holders->len; i++) {
        const struct memory_holder *holder =
            &g_array_index(usage->holders, struct memory_holder, i);
        struct memory_share share = {usage, holder->at[moment], .site_count = 1,
                                     .site = holder->site};
        if (!share.amount.count)
            continue;
        describe(&share, attribution);
        g_array_append_val(shares, share);
        add_saturating(&unseen.amount.bytes, -share.amount.bytes);
    }
    if (!by_site)
        merge_places(shares);
    if (unseen.amount.bytes > 0)
        g_array_append_val(shares, unseen);
    return shares;
}

GArray *memory_shares(const GPtrArray *usages, enum memory_moment moment, bool by_site,
                      struct attribution *attribution)
{
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct memory_share));

    for (guint i = 0; i < usages->len; i++) {
        g_autoptr(GArray) shares = shares_of(usages->pdata[i], moment, by_site, attribution);
        g_array_append_vals(all, shares->data, shares->len);
    }
    g_array_sort(all, compare_sizes);
    return all;
}
