#include "analysis/steps/roles.h"

#include <fnmatch.h>

#include "analysis/attribution/attribution.h"
#include "base/tally.h"

enum effect {
    EFFECT_NONE,
    EFFECT_UPDATE,
    EFFECT_CLOSURE, /* Lightning and L-BFGS run the model from inside step() */
    EFFECT_MODEL,
    EFFECT_BACKWARD,
    EFFECT_SETUP,
    EFFECT_GENERATION,
};

static const struct {
    const char *file, *function;
    enum effect effect;
} python_effects[] = {
    {"*torch/optim/optimizer.py", "*wrapper", EFFECT_UPDATE}, /* around every class's step() */
    {"*amp/grad_scaler.py", "*step", EFFECT_UPDATE},          /* which may skip the optimiser's */
    {"*", "*closure", EFFECT_CLOSURE},
    {"*torch/nn/modules/module.py", "*_call_impl", EFFECT_MODEL},
    {"*", LAYER_PREFIX "*", EFFECT_MODEL},
    {"*torch/autograd/__init__.py", "backward", EFFECT_BACKWARD},
    {"*torch/autograd/__init__.py", "grad", EFFECT_BACKWARD},
    {"*torch/nn/init.py", "*", EFFECT_SETUP},
    {"*torch/nn/modules/module.py", "*_apply", EFFECT_SETUP},
    {"*torch/nn/modules/module.py", "*state_dict", EFFECT_SETUP},
    {"*torch/serialization.py", "*", EFFECT_SETUP},
    {"*torch/_inductor/runtime/benchmarking.py", "*", EFFECT_SETUP},
    {"*triton/runtime/autotuner.py", "*_bench", EFFECT_SETUP},
    {"*", "*generate", EFFECT_GENERATION},
};

static enum effect effect_of_frame(const struct run *run, const struct frame_row *frame)
{
    for (size_t i = 0; frame->kind == FRAME_PYTHON && i < G_N_ELEMENTS(python_effects); i++)
        if (!fnmatch(python_effects[i].function, run_text(run, frame->function), 0) &&
            !fnmatch(python_effects[i].file, run_text(run, frame->file), 0))
            return python_effects[i].effect;
    return EFFECT_NONE;
}

static enum effect effect_of_scope(const char *name)
{
    if (g_str_has_prefix(name, "Optimizer.step#"))
        return EFFECT_UPDATE;
    return g_str_has_prefix(name, "autograd::engine::") ? EFFECT_BACKWARD : EFFECT_NONE;
}

static struct role enter(struct role role, enum effect effect, int32_t place)
{
    if (effect == EFFECT_UPDATE)
        role.update = role.update ?: place;
    if (effect == EFFECT_MODEL || effect == EFFECT_BACKWARD)
        role.model = role.model ?: place;
    if (effect == EFFECT_CLOSURE || effect == EFFECT_MODEL || effect == EFFECT_BACKWARD)
        role.update = 0;
    role.in_backward |= effect == EFFECT_BACKWARD;
    role.in_setup |= effect == EFFECT_SETUP;
    role.in_generation |= effect == EFFECT_GENERATION;
    return role;
}

static struct role *roles_by_stack(const struct run *run)
{
    static const struct tally_type ids = {.size = sizeof(int64_t)};
    g_autoptr(Tally) lines = tally_new(&ids, SIZE_MAX, 1);
    size_t frames = catalog_size(run->catalog, TABLE_FRAME);
    size_t stacks = catalog_size(run->catalog, TABLE_STACK);
    g_autofree uint8_t *effects = g_new(uint8_t, frames);
    struct role *roles = g_new0(struct role, stacks);

    for (size_t id = 0; id < frames; id++)
        effects[id] = effect_of_frame(run, catalog_frame(run->catalog, id));
    for (size_t id = 1; id < stacks; id++) {
        const struct stack_row *stack = catalog_stack(run->catalog, id);

        roles[id] = roles[stack->caller];
        if (catalog_frame(run->catalog, stack->frame)->kind != FRAME_PYTHON)
            continue;

        int64_t *line = tally_at(lines, 0, TALLY_KEY(roles[id].line, stack->frame));
        *line = *line ?: (int64_t)id;
        roles[id] = enter(roles[id], effects[stack->frame], (int32_t)*line);
        roles[id].line = (int32_t)*line;
    }
    return roles;
}

/* Their places are negative, so that none is also a stack's. */
static struct role *roles_by_scope(const struct run *run)
{
    size_t scopes = catalog_size(run->catalog, TABLE_SCOPE);
    struct role *roles = g_new0(struct role, scopes);

    for (size_t id = 1; id < scopes; id++) {
        const struct scope_row *scope = catalog_scope(run->catalog, id);
        roles[id] =
            enter(roles[scope->outer], effect_of_scope(run_text(run, scope->name)), -(int32_t)id);
    }
    return roles;
}

struct roles roles_find(const struct run *run)
{
    size_t sites = catalog_size(run->catalog, TABLE_SITE);
    g_autofree struct role *by_scope = roles_by_scope(run);
    struct roles roles = {roles_by_stack(run), g_new0(struct role, sites)};

    for (size_t id = 1; id < sites; id++) {
        const struct site_row *site = catalog_site(run->catalog, id);
        struct role *role = &roles.by_site[id];

        *role = roles.by_stack[calling_site(run, id)->stack];
        if (!role->update && !role->model)
            role->update = by_scope[site->scope].update;
        role->in_backward |= by_scope[site->scope].in_backward;
    }
    return roles;
}

void roles_clear(struct roles *roles)
{
    g_free(roles->by_stack);
    g_free(roles->by_site);
}
