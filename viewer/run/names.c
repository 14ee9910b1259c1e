#include "run/names.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#include "tracefile/range_name.h"

enum {
    NAME_TABLE_BYTES = 24 << 20,
    /* The demangler takes about 70 bytes of stack for each character, and recurses. */
    MAX_MANGLED_LENGTH = 16 << 10,
};

struct names *names_new(const struct catalog *catalog, bool keep_counters)
{
    struct names *names = g_new0(struct names, 1);

    names->catalog = catalog;
    names->keep_counters = keep_counters;
    names->by_id = g_new0(const char *, catalog_size(catalog, TABLE_STRING));
    g_mutex_init(&names->lock);
    names->demangled = catalog_new(2 * NAME_TABLE_BYTES);
    names->expanded = catalog_new(NAME_TABLE_BYTES);
    names->scratch = g_string_new(NULL);
    return names;
}

void names_free(struct names *names)
{
    if (!names)
        return;
    g_free(names->by_id);
    g_mutex_clear(&names->lock);
    catalog_free(names->demangled);
    catalog_free(names->expanded);
    g_string_free(names->scratch, TRUE);
    g_free(names);
}

struct demangling {
    GString *text;
    jmp_buf too_long;
};

/* A short name can stand for an exponentially long one, and a callback cannot ask to stop. The
 * demangler allocates nothing, so it is safe to leave. */
static void append_piece(const char *piece, size_t length, void *data)
{
    struct demangling *demangling = data;

    if (demangling->text->len + length > TRACE_MAX_TEXT)
        longjmp(demangling->too_long, 1);
    g_string_append_len(demangling->text, piece, (gssize)length);
}

static bool demangle(const char *mangled, GString *text)
{
    struct demangling demangling = {.text = text};

    if (!g_str_has_prefix(mangled, "_Z") || strlen(mangled) > MAX_MANGLED_LENGTH)
        return false;
    if (setjmp(demangling.too_long))
        return false;
    return cplus_demangle_v3_callback(mangled, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
                                      append_piece, &demangling);
}

static const char *intern(struct catalog *catalog, const char *text)
{
    return catalog_text(catalog, catalog_string(catalog, text, -1));
}

const char *names_demangle_anew(struct names *names, string_id id)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&names->lock);
    const char *name = catalog_text(names->catalog, id);

    if (demangle(name, g_string_truncate(names->scratch, 0)))
        name = names->scratch->str;
    name = intern(names->demangled, name);
    g_atomic_pointer_set(&names->by_id[id], name);
    return name;
}

const char *names_nameless_work(const struct names *names, int64_t kind, shape_id shape)
{
    if (kind == GPU_MEMCPY)
        return copy_name(catalog_shape(names->catalog, shape)->copy_kind);
    return kind == GPU_MEMSET ? "[CUDA memset]" : "[unnamed kernel]";
}

const char *names_range(struct names *names, const struct range_row *range)
{
    if (!names->keep_counters)
        return catalog_text(names->catalog, range->name);

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&names->lock);
    range_name_expand(names->catalog, range, g_string_truncate(names->scratch, 0));
    return intern(names->expanded, names->scratch->str);
}

bool names_overflowed(const struct names *names)
{
    return catalog_overflowed(names->demangled) || catalog_overflowed(names->expanded);
}

static const struct {
    const char *direction, *name;
} copies[] = {
    [COPY_UNKNOWN] = {"unknown", "[CUDA memcpy Unknown]"},
    [COPY_HTOD] = {"HtoD", "[CUDA memcpy Host-to-Device]"},
    [COPY_DTOH] = {"DtoH", "[CUDA memcpy Device-to-Host]"},
    [COPY_HTOA] = {"HtoA", "[CUDA memcpy Host-to-Array]"},
    [COPY_ATOH] = {"AtoH", "[CUDA memcpy Array-to-Host]"},
    [COPY_ATOA] = {"AtoA", "[CUDA memcpy Array-to-Array]"},
    [COPY_ATOD] = {"AtoD", "[CUDA memcpy Array-to-Device]"},
    [COPY_DTOA] = {"DtoA", "[CUDA memcpy Device-to-Array]"},
    [COPY_DTOD] = {"DtoD", "[CUDA memcpy Device-to-Device]"},
    [COPY_HTOH] = {"HtoH", "[CUDA memcpy Host-to-Host]"},
    [COPY_PTOP] = {"PtoP", "[CUDA memcpy Peer-to-Peer]"},
    [COPY_UNIFIED_HTOD] = {"UVM_HtoD", "[CUDA memcpy Unified Host-to-Device]"},
    [COPY_UNIFIED_DTOH] = {"UVM_DtoH", "[CUDA memcpy Unified Device-to-Host]"},
    [COPY_UNIFIED_DTOD] = {"UVM_DtoD", "[CUDA memcpy Unified Device-to-Device]"},
};

#define KNOWN_OR_ZERO(table, index) (table)[(uint64_t)(index) < G_N_ELEMENTS(table) ? (index) : 0]

const char *copy_name(int64_t copy_kind)
{
    return KNOWN_OR_ZERO(copies, copy_kind).name;
}

const char *copy_direction(int64_t copy_kind)
{
    return KNOWN_OR_ZERO(copies, copy_kind).direction;
}

const char *memory_kind_name(int64_t memory_kind)
{
    static const char *const kinds[] = {"Unknown", "Pageable", "Pinned",        "Device",
                                        "Array",   "Managed",  "Device Static", "Managed Static"};

    return KNOWN_OR_ZERO(kinds, memory_kind);
}
