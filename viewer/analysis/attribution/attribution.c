#include "analysis/attribution/attribution.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/attribution/library.h"
#include "analysis/attribution/scope.h"
#include "analysis/attribution/stack.h"
#include "base/signature.h"

struct attribution {
    const struct run *run;
    struct stack_reader *stacks;
    struct scope_reader *scopes;
    GStringChunk *texts;
    GHashTable *lines;                     /* struct user_line, each once */
    const struct user_line **by_site;      /* &no_line where there is none */
    GPtrArray *operators;                  /* by site; NULL until asked for */
    GArray *frames, *scratch, *own_frames; /* struct shown_frame */
};

static const struct user_line no_line;

static guint hash_line(const void *line)
{
    return g_direct_hash(((const struct user_line *)line)->text);
}

static gboolean lines_equal(const void *left, const void *right)
{
    const struct user_line *a = left, *b = right;

    return a->text == b->text && a->frame.name == b->frame.name && a->frame.file == b->frame.file &&
           a->frame.module == b->frame.module && a->frame.kind == b->frame.kind &&
           a->frame.origin == b->frame.origin && a->inferred == b->inferred;
}

struct attribution *attribution_new(const struct run *run, char *const *user_code)
{
    struct attribution *attribution = g_new(struct attribution, 1);
    struct scope_reader *scopes = scope_reader_new(run);

    *attribution = (struct attribution){
        .run = run,
        .stacks = stack_reader_new(run, scopes, user_code),
        .scopes = scopes,
        .operators = g_ptr_array_new_with_free_func(g_free),
        .texts = g_string_chunk_new(4096),
        .lines = g_hash_table_new_full(hash_line, lines_equal, g_free, NULL),
        .by_site = g_new0(const struct user_line *, catalog_size(run->catalog, TABLE_SITE)),
        .frames = g_array_new(FALSE, FALSE, sizeof(struct shown_frame)),
        .scratch = g_array_new(FALSE, FALSE, sizeof(struct shown_frame)),
        .own_frames = g_array_new(FALSE, FALSE, sizeof(struct shown_frame)),
    };
    g_ptr_array_set_size(attribution->operators, (int)catalog_size(run->catalog, TABLE_SITE));
    return attribution;
}

void attribution_free(struct attribution *attribution)
{
    if (!attribution)
        return;
    stack_reader_free(attribution->stacks);
    scope_reader_free(attribution->scopes);
    g_ptr_array_unref(attribution->operators);
    g_string_chunk_free(attribution->texts);
    g_hash_table_unref(attribution->lines);
    g_free(attribution->by_site);
    g_array_unref(attribution->frames);
    g_array_unref(attribution->scratch);
    g_array_unref(attribution->own_frames);
    g_free(attribution);
}

static void set_origin(GArray *frames, guint from, enum shown_origin origin)
{
    for (guint i = from; i < frames->len; i++)
        shown_frame_at(frames, i)->origin = origin;
}

static void append_ranges(struct attribution *attribution, site_id site, enum shown_origin origin,
                          GArray *frames)
{
    const struct run *run = attribution->run;
    guint start = frames->len;

    scope_append_ranges(attribution->scopes, catalog_site(run->catalog, site)->scope, frames);
    set_origin(frames, start, origin);
}

/* A pass may run on the thread that asked for it, or inside a node. The lines that asked then say
 * less than the forward line does. */
static void drop_way_into_engine(GArray *frames, guint start)
{
    for (guint i = frames->len; i > start; i--)
        if (g_str_equal(shown_frame_at(frames, i - 1)->name, "_engine_run_backward")) {
            g_array_remove_range(frames, start, i - start);
            return;
        }
}

/* DDP reduces a bucket of many layers' gradients in the hook of whichever came last. */
static site_id forward_of(struct attribution *attribution, const struct site_row *site)
{
    GArray *frames = g_array_set_size(attribution->own_frames, 0);

    if (site->forward)
        stack_reader_append(attribution->stacks, site->stack, NULL, frames);
    for (guint i = 0; i < frames->len; i++)
        if (g_str_has_prefix(shown_frame_at(frames, i)->name, "c10d::Reducer::mark_bucket_ready"))
            return 0;
    return site->forward;
}

static void append_code(struct attribution *attribution, site_id site, const char *kernel,
                        enum shown_origin origin, GArray *frames)
{
    const struct site_row *row = catalog_site(attribution->run->catalog, site);
    guint start = frames->len;

    stack_reader_append(attribution->stacks, row->stack, kernel, frames);
    if (row->forward)
        drop_way_into_engine(frames, start);
    scope_insert_operators(attribution->scopes, row->scope, frames, start);
    set_origin(frames, start, origin);
}

static void insert_note(GArray *frames, guint at, const char *text, enum shown_origin origin)
{
    g_array_insert_vals(frames, at, &(struct shown_frame){SHOWN_NOTE, origin, .name = text}, 1);
}

static void append_note(GArray *frames, const char *text, enum shown_origin origin)
{
    insert_note(frames, frames->len, text, origin);
}

/* Where a forward operator is being run again by checkpointing, the place that asked for that. */
static site_id first_forward(const struct attribution *attribution, site_id forward)
{
    return catalog_site(attribution->run->catalog, forward)->forward;
}

/* Removes from `frames[start...]` the beginning that only repeats how `frames[seen...]` begins. */
static void drop_repeated(GArray *frames, guint seen, guint start)
{
    guint same = 0;

    for (; seen + same < start && start + same < frames->len; same++) {
        const struct shown_frame *a = shown_frame_at(frames, seen + same);
        const struct shown_frame *b = shown_frame_at(frames, start + same);
        if (a->name != b->name || a->file != b->file || a->line != b->line)
            break;
    }
    g_array_remove_range(frames, start, same);
}

/* The ranges of the thread that waited, then the site's own. */
static void append_all_ranges(struct attribution *attribution, site_id site,
                              enum shown_origin origin)
{
    site_id waiter = catalog_site(attribution->run->catalog, site)->waiter;

    append_ranges(attribution, waiter, ORIGIN_WAITER, attribution->frames);
    append_ranges(attribution, site, origin, attribution->frames);
}

/* Appends what a forward operator adds to the frames so far, whose code begins at `code`. */
static void append_forward(struct attribution *attribution, site_id site, guint code)
{
    GArray *frames = attribution->frames;
    guint start = frames->len;

    append_ranges(attribution, site, ORIGIN_FORWARD, frames);
    drop_repeated(frames, 0, start);
    start = frames->len;
    append_code(attribution, site, NULL, ORIGIN_FORWARD, frames);
    drop_repeated(frames, code, start);
}

/* The code of the thread that waited, of the forward operator, and then the site's own. */
static void append_all_code(struct attribution *attribution, site_id id, const char *kernel,
                            enum shown_origin origin)
{
    const struct site_row *site = catalog_site(attribution->run->catalog, id);
    GArray *frames = attribution->frames;
    site_id forward = forward_of(attribution, site);
    guint code = frames->len;

    append_code(attribution, site->waiter, NULL, ORIGIN_WAITER, frames);
    if (forward) {
        append_note(frames, "[inferred: backward of]", ORIGIN_FORWARD);
        append_forward(attribution, first_forward(attribution, forward), code);
        append_forward(attribution, forward, code);
    }

    guint own = frames->len;
    append_code(attribution, id, kernel, origin, frames);
    if (forward && (!site->waiter || frames->len == own))
        insert_note(frames, own, BACKWARD_NOTE, ORIGIN_FORWARD);
    else if (site->waiter)
        insert_note(frames, own, "[inferred: worker thread]", ORIGIN_WAITER);
}

const GArray *attribution_frames(struct attribution *attribution, const struct launch_place *place)
{
    GArray *frames = g_array_set_size(attribution->frames, 0);

    append_all_ranges(attribution, place->site, ORIGIN_OWN);

    guint code = frames->len;
    append_all_code(attribution, place->site, place->kernel, ORIGIN_OWN);
    if (!place->capture_site)
        return frames;
    append_note(frames, "[captured at]", ORIGIN_CAPTURE);

    guint start = frames->len;
    append_all_ranges(attribution, place->capture_site, ORIGIN_CAPTURE);
    drop_repeated(frames, 0, start);
    start = frames->len;
    append_all_code(attribution, place->capture_site, place->kernel, ORIGIN_CAPTURE);
    drop_repeated(frames, code, start);
    return frames;
}

static const char **find_operators(struct attribution *attribution, site_id site)
{
    GArray *frames = g_array_set_size(attribution->scratch, 0);
    GPtrArray *names = g_ptr_array_new();

    append_code(attribution, site, NULL, ORIGIN_OWN, frames);
    for (guint i = 0; i < frames->len; i++)
        if (shown_frame_at(frames, i)->kind == SHOWN_OPERATOR)
            g_ptr_array_add(names, (void *)shown_frame_at(frames, i)->name);
    g_ptr_array_add(names, NULL);
    return (const char **)g_ptr_array_free(names, FALSE);
}

const char *const *attribution_operators(struct attribution *attribution,
                                         const struct launch_place *place)
{
    site_id site = place->capture_site ?: place->site;

    if (!attribution->operators->pdata[site])
        attribution->operators->pdata[site] = (void *)find_operators(attribution, site);
    return attribution->operators->pdata[site];
}

const char *attribution_operator(struct attribution *attribution, const struct launch_place *place)
{
    const char *innermost = NULL;

    for (const char *const *name = attribution_operators(attribution, place); *name; name++)
        innermost = *name;
    return innermost;
}

const char *attribution_range(struct attribution *attribution, site_id site)
{
    GArray *frames = g_array_set_size(attribution->frames, 0);

    append_all_ranges(attribution, site, ORIGIN_OWN);
    return frames->len ? shown_frame_at(frames, frames->len - 1)->name : NULL;
}

static char *function_label(const struct shown_frame *frame)
{
    return frame->kind == SHOWN_NATIVE ? name_base(frame->name) : g_strdup(frame->name);
}

char *shown_frame_label(const struct shown_frame *frame, bool with_line)
{
    g_autofree char *function = function_label(frame);

    if (!with_line || !frame->file || !frame->line)
        return g_steal_pointer(&function);
    return g_strdup_printf("%s (%s:%" PRId64 ")", function, path_last_part(frame->file),
                           frame->line);
}

static const struct user_line *intern_line(struct attribution *attribution,
                                           const struct shown_frame *frame)
{
    bool has_line = frame->file && frame->line;
    g_autofree char *function = function_label(frame);
    g_autofree char *brief =
        has_line ? g_strdup_printf("%s:%" PRId64, path_last_part(frame->file), frame->line)
                 : g_strdup(function);
    g_autofree char *text = has_line ? g_strconcat(brief, " in ", function, NULL) : g_strdup(brief);
    struct user_line line = {
        .text = g_string_chunk_insert_const(attribution->texts, text),
        .brief = g_string_chunk_insert_const(attribution->texts, brief),
        .frame = *frame,
        .inferred = frame->origin == ORIGIN_WAITER || frame->origin == ORIGIN_FORWARD,
    };
    struct user_line *known = g_hash_table_lookup(attribution->lines, &line);

    if (!known) {
        known = g_memdup2(&line, sizeof line);
        g_hash_table_add(attribution->lines, known);
    }
    return known;
}

/* How well a frame says who is responsible; 0 if not at all. */
static int relevance(const struct shown_frame *frame)
{
    if (shown_is_user_code(frame))
        return frame->line ? 5 : 4;
    if (frame->kind == SHOWN_OPERATOR)
        return 3;
    return frame->kind == SHOWN_RANGE ? 2 : shown_is_code(frame);
}

static void append_candidates(struct attribution *attribution, site_id site, const char *kernel,
                              enum shown_origin origin)
{
    append_ranges(attribution, site, origin, attribution->scratch);
    append_code(attribution, site, kernel, origin, attribution->scratch);
}

static void append_all_candidates(struct attribution *attribution, site_id id, const char *kernel,
                                  enum shown_origin origin)
{
    const struct site_row *site = catalog_site(attribution->run->catalog, id);
    site_id forward = forward_of(attribution, site);

    append_candidates(attribution, site->waiter, NULL, ORIGIN_WAITER);
    append_candidates(attribution, first_forward(attribution, forward), NULL, ORIGIN_FORWARD);
    append_candidates(attribution, forward, NULL, ORIGIN_FORWARD);
    append_candidates(attribution, id, kernel, origin);
}

/* Of the aptest candidates, the last wins. */
static const struct user_line *find_line(struct attribution *attribution,
                                         const struct launch_place *place)
{
    const GArray *candidates = g_array_set_size(attribution->scratch, 0);
    const struct shown_frame *best = NULL;

    append_all_candidates(attribution, place->site, place->kernel, ORIGIN_OWN);
    append_all_candidates(attribution, place->capture_site, place->kernel, ORIGIN_CAPTURE);
    for (guint i = 0; i < candidates->len; i++)
        if (relevance(shown_frame_at(candidates, i)) >= (best ? relevance(best) : 1))
            best = shown_frame_at(candidates, i);
    return best ? intern_line(attribution, best) : NULL;
}

const struct user_line *attribution_line(struct attribution *attribution, site_id site)
{
    if (!attribution->by_site[site]) {
        const struct user_line *line = find_line(attribution, &(struct launch_place){.site = site});
        attribution->by_site[site] = line ? line : &no_line;
    }
    return attribution->by_site[site] == &no_line ? NULL : attribution->by_site[site];
}

const struct user_line *attribution_launch_line(struct attribution *attribution,
                                                const struct launch_place *place)
{
    const struct user_line *line = attribution_line(attribution, place->site);
    bool is_stub = line && place->kernel && g_str_equal(line->frame.name, place->kernel);

    return place->capture_site || is_stub ? find_line(attribution, place) : line;
}

const struct user_line *attribution_stack_line(struct attribution *attribution, stack_id stack)
{
    GArray *frames = g_array_set_size(attribution->scratch, 0);

    stack_reader_append(attribution->stacks, stack, NULL, frames);
    for (guint i = frames->len; i-- > 0;)
        if (shown_is_user_code(&g_array_index(frames, struct shown_frame, i)))
            return intern_line(attribution, &g_array_index(frames, struct shown_frame, i));
    return NULL;
}
