#include "commands/export/stacks.h"

#include <inttypes.h>

enum {
    TABLE_BYTES = 32 << 20
};

struct stacks *stacks_new(const struct run *run, struct attribution *attribution)
{
    struct stacks *stacks = g_new(struct stacks, 1);

    *stacks = (struct stacks){
        .catalog = catalog_new(TABLE_BYTES),
        .run = run,
        .attribution = attribution,
        .code_by_site = g_new0(uint32_t, catalog_size(run->catalog, TABLE_SITE)),
    };
    return stacks;
}

void stacks_free(struct stacks *stacks)
{
    catalog_free(stacks->catalog);
    g_free(stacks->code_by_site);
    g_free(stacks);
}

static stack_id push_shown(struct stacks *stacks, stack_id caller, const struct shown_frame *shown)
{
    struct catalog *catalog = stacks->catalog;
    struct module_row module = {.path = catalog_string(catalog, shown->module, -1)};
    struct frame_row frame = {
        .kind = shown->kind == SHOWN_PYTHON ? FRAME_PYTHON : FRAME_NAMED,
        .module = catalog_intern(catalog, TABLE_MODULE, &module),
        .function = catalog_string(catalog, shown->name, -1),
        .file = catalog_string(catalog, shown->file, -1),
        .line = shown->line,
    };
    return catalog_push_frame(catalog, caller, &frame);
}

stack_id stacks_push(struct stacks *stacks, stack_id caller, const char *name)
{
    return push_shown(stacks, caller, &(struct shown_frame){.kind = SHOWN_NOTE, .name = name});
}

stack_id stacks_whole(struct stacks *stacks, const struct launch_place *place)
{
    const GArray *frames = attribution_frames(stacks->attribution, place);
    stack_id stack = 0;

    for (guint i = 0; i < frames->len; i++)
        stack = push_shown(stacks, stack, &g_array_index(frames, struct shown_frame, i));
    return stack;
}

/* An operator that native frames name may be nowhere else in the file. */
static bool counts_as_code(const struct shown_frame *frame)
{
    return shown_is_code(frame) || frame->from_native;
}

/* Notes stay, since they say which frames are borrowed, unless no code follows them. */
static stack_id find_code(struct stacks *stacks, const struct launch_place *place)
{
    const GArray *frames = attribution_frames(stacks->attribution, place);
    const struct shown_frame *first = (const struct shown_frame *)frames->data;
    guint count = frames->len;
    stack_id stack = 0;

    while (count && !counts_as_code(&first[count - 1]))
        count--;
    for (guint i = 0; i < count; i++)
        if (counts_as_code(&first[i]) || first[i].kind == SHOWN_NOTE)
            stack = push_shown(stacks, stack, &first[i]);
    return stack;
}

stack_id stacks_code(struct stacks *stacks, site_id site, string_id kernel)
{
    if (!stacks->code_by_site[site]) {
        struct launch_place place = {
            .site = site, .kernel = kernel ? names_demangled(stacks->run->names, kernel) : NULL};
        stacks->code_by_site[site] = find_code(stacks, &place) + 1;
    }
    return stacks->code_by_site[site] - 1;
}

void stacks_describe(const struct stacks *stacks, stack_id stack, GString *out)
{
    const struct catalog *catalog = stacks->catalog;
    const struct frame_row *frame = catalog_frame(catalog, catalog_stack(catalog, stack)->frame);

    g_string_append(out, catalog_text(catalog, frame->function));
    if (frame->file)
        g_string_append_printf(out, " (%s:%" PRId64 ")", catalog_text(catalog, frame->file),
                               frame->line);
}
