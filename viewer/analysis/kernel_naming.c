#include "analysis/kernel_naming.h"

#include <string.h>

#include "base/signature.h"
#include "base/terminal.h"
#include "run/events.h"

enum {
    BRIEF_RANGE = 24,
    BRIEF_KERNEL = 44
};

struct kernel_naming {
    struct run *run;
    enum kernel_spelling spelling;
    bool with_range, is_brief;

    const char **by_id; /* NULL until asked for */
    GMutex lock;        /* for these: */
    GStringChunk *base_names;
    bool lacks_mangled;

    GString *joined;
};

struct kernel_naming *kernel_naming_new(struct run *run, enum kernel_spelling spelling,
                                        bool with_range, bool is_brief)
{
    struct kernel_naming *naming = g_new(struct kernel_naming, 1);

    *naming = (struct kernel_naming){
        .run = run,
        .spelling = spelling,
        .with_range = with_range,
        .is_brief = is_brief,
        .by_id = g_new0(const char *, catalog_size(run->catalog, TABLE_STRING)),
        .base_names = g_string_chunk_new(4096),
        .joined = g_string_new(NULL),
    };
    g_mutex_init(&naming->lock);
    return naming;
}

void kernel_naming_free(struct kernel_naming *naming)
{
    if (naming->lacks_mangled)
        run_warn(naming->run, "this trace has some kernels' names only in demangled form");
    g_mutex_clear(&naming->lock);
    g_string_free(naming->joined, TRUE);
    g_string_chunk_free(naming->base_names);
    g_free(naming->by_id);
    g_free(naming);
}

static const char *spell(struct kernel_naming *naming, string_id id)
{
    if (naming->spelling == SPELLING_MANGLED) {
        const char *stored = run_text(naming->run, id);
        naming->lacks_mangled |= strchr(stored, '(') != NULL;
        return stored;
    }

    g_autofree char *base = name_base(names_demangled(naming->run->names, id));
    return g_string_chunk_insert_const(naming->base_names, name_unqualified(base));
}

const char *kernel_naming_name(struct kernel_naming *naming, const struct gpu_row *work)
{
    if (naming->spelling == SPELLING_DEMANGLED || work->kind != GPU_KERNEL || !work->name)
        return names_gpu_work(naming->run->names, work);

    const char *name = g_atomic_pointer_get(&naming->by_id[work->name]);
    if (G_UNLIKELY(!name)) {
        g_mutex_lock(&naming->lock);
        name = spell(naming, work->name);
        g_atomic_pointer_set(&naming->by_id[work->name], name);
        g_mutex_unlock(&naming->lock);
    }
    return name;
}

const char *kernel_naming_range(const struct kernel_naming *naming, const struct gpu_row *work)
{
    const struct catalog *catalog = naming->run->catalog;

    if (!naming->with_range || work->kind != GPU_KERNEL || !work->launch_call)
        return NULL;
    for (site_id site = work->site; site; site = catalog_site(catalog, site)->waiter) {
        for (scope_id id = catalog_site(catalog, site)->scope; id;) {
            const struct scope_row *scope = catalog_scope(catalog, id);
            if (range_is_annotation(&(struct range_row){.style = scope->style}))
                return catalog_text(catalog, scope->name);
            id = scope->outer;
        }
    }
    return NULL;
}

const char *kernel_naming_join(struct kernel_naming *naming, const char *range, const char *name)
{
    if (!naming->with_range)
        return name;

    g_autofree char *prefix =
        naming->is_brief && range ? terminal_fit(range, BRIEF_RANGE) : g_strdup(range);
    g_autofree char *brief = naming->is_brief ? name_shorten(name, BRIEF_KERNEL) : NULL;
    g_string_printf(naming->joined, "%s%s%s", prefix ? prefix : "", prefix ? "/" : "",
                    brief ? brief : name);
    return naming->joined->str;
}
