/* Every repeat suggests a loop. A few iterations of each show what else is in it, and so which lie
 * inside which: layers in a step, steps in an epoch. One level of each nest is taken. */
#include "analysis/steps/loops.h"

#include "base/order.h"
#include "base/stats.h"

enum {
    MOST_CANDIDATES = 256,
    SAMPLED_ITERATIONS = 32,
    MOST_LAYERS = 128,
    KERNELS_AROUND_LAYERS = 4, /* an embedding, a norm, a head and a choice, at the least */
    LONG_INNER_LOOP = 8,
    LISTED_PERCENT = 1,  /* of the GPU time, for one loop */
    LOOPING_PERCENT = 25 /* and for all of them together */
};

/* A stretch of the replay. */
struct stretch {
    int64_t calls;
    uint64_t hash; /* a sum over them, so that stretches subtract */
};

struct loop_candidate {
    struct loop loop;
    int64_t alike_ns; /* of the repeats that keep pace with the anchor */
    bool is_layers;

    struct stretch previous; /* up to the anchor's latest call */
    uint8_t samples;
    struct stretch iterations[SAMPLED_ITERATIONS];
    uint8_t *hits; /* by repeat: in how many sampled iterations it happened */
};

struct sampling {
    const struct repeats *repeats;
    struct loop_candidate **by_anchor; /* by repeat; NULL once there is no more to learn */
    int64_t *latest;                   /* by repeat: `now.calls` when it last happened */
    struct stretch now;
    size_t unfinished;
};

static const struct tally_type counts = {.size = sizeof(int64_t)};

static struct loop_candidate *candidate_at(const GArray *candidates, size_t index)
{
    return &g_array_index(candidates, struct loop_candidate, index);
}

static bool is_update(const struct repeats *repeats, const struct loop *loop)
{
    return repeat_role(repeats, loop->anchor)->update;
}

/* With only a kernel's name to go by, chance makes patterns more easily. */
static bool is_anonymous(const struct repeats *repeats, const struct loop *loop)
{
    return !calling_site(repeats->run, loop->anchor->site)->stack && !is_update(repeats, loop);
}

static bool can_anchor(const struct repeats *repeats, const struct repeat *repeat)
{
    const struct role *role = repeat_role(repeats, repeat);

    return repeat->count > 1 && !role->in_setup && !role->in_backward;
}

/* A loop whose own statements only copy and wait, around an inner one that computes. */
static void add_copying_candidates(const struct repeats *repeats, struct tally *latest_by_count,
                                   GArray *candidates)
{
    for (guint i = 0; i < repeats->all->len; i++) {
        const struct repeat *repeat = repeat_at(repeats, i);
        struct loop_candidate own = {.loop.anchor = repeat};

        if (repeat->computes || !can_anchor(repeats, repeat) || is_update(repeats, &own.loop) ||
            is_anonymous(repeats, &own.loop))
            continue;

        int64_t *place = tally_at(latest_by_count, 0, TALLY_KEY(repeat->count));
        if (!*place)
            *place = g_array_append_val(candidates, own)->len;
    }
}

static int most_time_first(const void *left, const void *right)
{
    const struct loop_candidate *a = left, *b = right;

    return compare_int64(b->alike_ns, a->alike_ns)
               ?: compare_int64(a->loop.anchor->index, b->loop.anchor->index);
}

static int largest_body_first(const void *left, const void *right)
{
    const struct loop *a = left, *b = right;

    return compare_int64(b->calls, a->calls) ?: compare_int64(a->anchor->index, b->anchor->index);
}

/* Repeats that happen as often, and by turns, suggest one loop. The earliest is its anchor. */
static GArray *list_candidates(const struct repeats *repeats)
{
    g_autoptr(Tally) latest_by_count = tally_new(&counts, TALLY_CAP, 1);
    GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct loop_candidate));

    for (guint i = 0; i < repeats->all->len; i++) {
        const struct repeat *repeat = repeat_at(repeats, i);
        struct loop_candidate own = {{.anchor = repeat},
                                     .alike_ns = repeat->gpu_ns ?: repeat->calls};

        if (!repeat->computes || !can_anchor(repeats, repeat))
            continue;
        if (is_update(repeats, &own.loop)) {
            own.alike_ns = INT64_MAX;
            g_array_append_val(candidates, own);
            continue;
        }

        int64_t *place = tally_at(latest_by_count, 0, TALLY_KEY(repeat->count));
        struct loop_candidate *alike = *place ? candidate_at(candidates, *place - 1) : NULL;
        if (alike && repeat->first < alike->loop.anchor->second &&
            repeat->second >= alike->loop.anchor->second)
            add_saturating(&alike->alike_ns, own.alike_ns);
        else
            *place = g_array_append_val(candidates, own)->len;
    }
    add_copying_candidates(repeats, latest_by_count, candidates);
    g_array_sort(candidates, most_time_first);
    g_array_set_size(candidates, MIN(candidates->len, MOST_CANDIDATES));
    return candidates;
}

static bool sample(const struct occurrence *occurrence, void *data)
{
    struct sampling *sampling = data;
    const struct repeat *repeat = occurrence->repeat;
    struct loop_candidate *candidate = sampling->by_anchor[repeat->index];

    sampling->latest[repeat->index] = ++sampling->now.calls;
    sampling->now.hash += (repeat->index + UINT64_C(1)) * repeat->index * repeat->index;
    if (!candidate || occurrence->continues)
        return true;
    if (candidate->previous.calls) {
        for (guint i = 0; i < sampling->repeats->all->len; i++)
            candidate->hits[i] += sampling->latest[i] > candidate->previous.calls;
        candidate->iterations[candidate->samples++] =
            (struct stretch){sampling->now.calls - candidate->previous.calls,
                             sampling->now.hash - candidate->previous.hash};
    }
    candidate->previous = sampling->now;
    if (candidate->samples < MIN(repeat->count - 1, SAMPLED_ITERATIONS))
        return true;
    sampling->by_anchor[repeat->index] = NULL;
    return --sampling->unfinished > 0;
}

/* By Python line, as roles name them: how many calls it made. */
static struct tally *count_by_line(const struct repeats *repeats)
{
    struct tally *lines = tally_new(&counts, SIZE_MAX, 1);

    for (guint i = 0; i < repeats->all->len; i++) {
        const struct repeat *repeat = repeat_at(repeats, i);
        *(int64_t *)tally_at(lines, 0, TALLY_KEY(repeat_role(repeats, repeat)->line)) +=
            repeat->calls;
    }
    tally_finish(lines);
    return lines;
}

/* Whether the same call of a model goes on to a line that runs less often. Lines are compared, and
 * not repeats, since a rare kernel may only be the choice for an unusual shape. */
static bool is_layers(const struct repeats *repeats, const struct tally *lines,
                      const struct repeat *anchor)
{
    int32_t model = repeat_role(repeats, anchor)->model;

    for (guint i = anchor->index; model && i < repeats->all->len; i++) {
        const struct repeat *other = repeat_at(repeats, i);
        const struct role *role = repeat_role(repeats, other);
        if (role->model != model || other->last <= anchor->last)
            continue;

        int64_t count = *(int64_t *)tally_find(lines, TALLY_KEY(role->line));
        if (2 * count <= anchor->count && anchor->count <= MOST_LAYERS * count)
            return true;
    }
    return false;
}

static void find_body(const struct repeats *repeats, struct loop_candidate *candidate)
{
    struct loop *loop = &candidate->loop;

    loop->body = g_new0(bool, repeats->all->len);
    for (guint i = 0; i < repeats->all->len; i++) {
        const struct repeat *repeat = repeat_at(repeats, i);

        if (3 * candidate->hits[i] <= 2 * candidate->samples && repeat != loop->anchor)
            continue;
        loop->body[i] = true;
        loop->calls += repeat->calls;
        loop->calls_model |= repeat_role(repeats, repeat)->model != 0;
        add_saturating(&loop->gpu_ns, repeat->gpu_ns);
    }
}

static void find_bodies(const struct repeats *repeats, GArray *candidates)
{
    size_t count = repeats->all->len;
    g_autofree struct loop_candidate **by_anchor = g_new0(struct loop_candidate *, count);
    g_autofree int64_t *latest = g_new0(int64_t, count);
    g_autofree uint8_t *hits = g_malloc0_n(candidates->len, count);
    g_autoptr(Tally) lines = count_by_line(repeats);

    for (guint i = 0; i < candidates->len; i++) {
        struct loop_candidate *candidate = candidate_at(candidates, i);
        by_anchor[candidate->loop.anchor->index] = candidate;
        candidate->hits = hits + i * count;
    }
    if (candidates->len)
        repeats_replay(
            repeats, sample,
            &(struct sampling){repeats, by_anchor, latest, .unfinished = candidates->len});
    for (guint i = 0; i < candidates->len; i++) {
        struct loop_candidate *candidate = candidate_at(candidates, i);
        find_body(repeats, candidate);
        candidate->is_layers = is_layers(repeats, lines, candidate->loop.anchor);
    }
}

static bool is_all_in_a_model(const struct repeats *repeats, const struct loop *loop)
{
    for (guint i = 0; i < repeats->all->len; i++) {
        const struct role *role = repeat_role(repeats, repeat_at(repeats, i));

        if (loop->body[i] && (!role->model || role->in_backward || role->in_generation))
            return false;
    }
    return true;
}

/* Whether work comes before and after `inner` in each of `outer_count` rounds, as kernels do around
 * a model's layers, and an upload and a read-back around a request. A log or a test of convergence
 * comes only after. NULL stands for everything. */
static bool is_framed(const struct repeats *repeats, const struct loop *inner,
                      const bool *outer_body, int64_t outer_count)
{
    int64_t rounds = inner->anchor->count / outer_count, kernels = 0;
    /* Logs come less often than that, so these are like layers that the outer loop calls. */
    bool before = outer_body && rounds < LONG_INNER_LOOP && is_all_in_a_model(repeats, inner);
    bool after = false;

    for (guint i = 0; i < repeats->all->len; i++) {
        const struct repeat *repeat = repeat_at(repeats, i);
        /* Without a stack, a periodic read-back looks like the upload at start-up. */
        bool can_frame =
            repeat->computes || (outer_body && calling_site(repeats->run, repeat->site)->stack);

        if (inner->body[i] || !can_frame || (outer_body && !outer_body[i]))
            continue;
        kernels += repeat->computes;
        before |= repeat->first < inner->anchor->first;
        after |= repeat->last > inner->anchor->last;
    }
    return before && after && rounds > 1 && rounds <= MOST_LAYERS &&
           (outer_count >= rounds || kernels >= KERNELS_AROUND_LAYERS);
}

/* Whether most iterations make the same calls or, if they are long, about as many. */
static bool is_regular(const struct repeats *repeats, const struct loop_candidate *candidate)
{
    const struct stretch *end = candidate->iterations + candidate->samples;

    for (const struct stretch *one = candidate->iterations; one < end; one++) {
        int64_t slack = one->calls / (candidate->loop.calls_model ? 4 : 20);
        unsigned alike = 0;

        for (const struct stretch *other = candidate->iterations; other < end; other++)
            alike += ABS(other->calls - one->calls) < slack ||
                     (other->calls == one->calls && other->hash == one->hash);
        if (percent_of(alike, candidate->samples) >=
            (is_anonymous(repeats, &candidate->loop) ? 75 : 66))
            return true;
    }
    return false;
}

/* Whether the inner loop's iterations are better steps than the outer's. */
static bool supersedes(const struct repeats *repeats, const struct loop_candidate *candidate,
                       const struct loop *outer)
{
    const struct loop *inner = &candidate->loop;
    int64_t count = inner->anchor->count, outer_count = outer->anchor->count;

    if (inner == outer || !inner->anchor->computes || !outer->body[inner->anchor->index])
        return false;
    if (is_update(repeats, inner) && !is_update(repeats, outer))
        return true;
    if (count <= outer_count || candidate->is_layers ||
        (!is_update(repeats, inner) && !is_regular(repeats, candidate)))
        return false;
    /* Two optimisers that take turns, as a GAN's do, make one step, unless one is rare. */
    if (is_update(repeats, outer))
        return is_update(repeats, inner) && count >= LONG_INNER_LOOP * outer_count;

    bool generates = inner->calls_model && repeat_role(repeats, inner->anchor)->in_generation;
    double share =
        MAX(percent_of(inner->calls, outer->calls), percent_of(inner->gpu_ns, outer->gpu_ns));
    return share >= (generates || count >= LONG_INNER_LOOP * outer_count ? 50 : 85) &&
           (generates || !is_framed(repeats, inner, outer->body, outer_count));
}

static bool frames_a_loop(const struct repeats *repeats, const GArray *candidates,
                          const struct loop *outer)
{
    for (guint i = 0; i < candidates->len; i++) {
        const struct loop *inner = &candidate_at(candidates, i)->loop;

        if (inner->anchor->computes && outer->body[inner->anchor->index] &&
            is_framed(repeats, inner, outer->body, outer->anchor->count))
            return true;
    }
    return false;
}

static bool is_right_level(const struct repeats *repeats, const GArray *candidates,
                           const struct loop_candidate *candidate)
{
    if (!candidate->loop.anchor->computes && !frames_a_loop(repeats, candidates, &candidate->loop))
        return false;
    /* PyTorch's profiler is put around steps, so what frames a loop there is no start-up. */
    if (!is_update(repeats, &candidate->loop) &&
        (candidate->is_layers || !is_regular(repeats, candidate) ||
         (repeats->process->row.source == SOURCE_PYTORCH && !candidate->loop.calls_model &&
          is_framed(repeats, &candidate->loop, NULL, 1))))
        return false;
    for (guint i = 0; i < candidates->len; i++)
        if (supersedes(repeats, candidate_at(candidates, i), &candidate->loop))
            return false;
    return true;
}

/* Marks the body as taken, unless half of its calls already are. */
static bool claim_body(const struct repeats *repeats, const struct loop *loop, bool *taken)
{
    int64_t calls = 0;

    for (guint i = 0; i < repeats->all->len; i++)
        calls += loop->body[i] && taken[i] ? repeat_at(repeats, i)->calls : 0;
    if (2 * calls >= loop->calls)
        return false;
    for (guint i = 0; i < repeats->all->len; i++)
        taken[i] |= loop->body[i];
    return true;
}

static struct loop *loop_at(const GArray *loops, size_t index)
{
    return &g_array_index(loops, struct loop, index);
}

/* Without GPU times, calls stand for them. */
static int64_t weight_of(const struct repeats *repeats, int64_t gpu_ns, int64_t calls)
{
    return repeats->run->has_gpu_rows ? gpu_ns : calls;
}

/* Kernels that change with the input's shape are in no body, yet belong to the loop around them.
 * Returns the weight of the computing that is left over. */
static double share_out_the_rest(const struct repeats *repeats, GArray *loops, const bool *taken)
{
    double rest = 0;

    for (guint i = 0; i < repeats->all->len; i++) {
        const struct repeat *repeat = repeat_at(repeats, i);
        struct loop *around = NULL;

        if (taken[i] || !repeat->computes || repeat_role(repeats, repeat)->in_setup)
            continue;
        for (guint j = 0; j < loops->len && !around; j++)
            if (loop_at(loops, j)->anchor->first < repeat->first &&
                repeat->first < loop_at(loops, j)->anchor->last)
                around = loop_at(loops, j);
        if (around)
            add_saturating(&around->gpu_ns, repeat->gpu_ns);
        else
            rest += (double)weight_of(repeats, repeat->gpu_ns, repeat->calls);
    }
    return rest;
}

static int heaviest_first(const void *left, const void *right)
{
    const struct loop *a = left, *b = right;

    return compare_int64(b->gpu_ns, a->gpu_ns) ?: compare_int64(b->calls, a->calls);
}

static void keep_those_that_matter(const struct repeats *repeats, GArray *loops, double rest)
{
    double looping = 0, kept = 0;

    for (guint i = 0; i < loops->len; i++)
        looping += (double)weight_of(repeats, loop_at(loops, i)->gpu_ns, loop_at(loops, i)->calls);
    for (guint i = loops->len; i-- > 0;) {
        const struct loop *loop = loop_at(loops, i);
        double percent = percent_of(weight_of(repeats, loop->gpu_ns, loop->calls), looping + rest);

        if (loop->anchor->count < FEWEST_ITERATIONS + is_anonymous(repeats, loop) ||
            percent < LISTED_PERCENT)
            g_array_remove_index(loops, i);
        else
            kept += percent;
    }
    if (kept < LOOPING_PERCENT)
        g_array_set_size(loops, 0);
}

static void loop_clear(void *data)
{
    g_free(((struct loop *)data)->body);
}

GArray *loops_find(const struct repeats *repeats)
{
    g_autoptr(GArray) candidates = list_candidates(repeats);
    g_autofree bool *taken = g_new0(bool, repeats->all->len);
    GArray *loops = g_array_new(FALSE, FALSE, sizeof(struct loop));

    g_array_set_clear_func(candidates, loop_clear);
    g_array_set_clear_func(loops, loop_clear);
    find_bodies(repeats, candidates);
    g_array_sort(candidates, largest_body_first);
    for (guint i = 0; i < candidates->len; i++) {
        struct loop loop = candidate_at(candidates, i)->loop;

        if (!is_right_level(repeats, candidates, candidate_at(candidates, i)) ||
            !claim_body(repeats, &loop, taken))
            continue;
        loop.body = g_memdup2(loop.body, repeats->all->len);
        g_array_append_val(loops, loop);
    }
    keep_those_that_matter(repeats, loops, share_out_the_rest(repeats, loops, taken));
    g_array_sort(loops, heaviest_first);
    return loops;
}
