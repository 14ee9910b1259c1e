#include "binary.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_NESTING = 200
};

/* libdw searches symbols and functions one by one, and finds units only through .debug_aranges,
 * which clang omits. So each is indexed here, once, when first needed. */
struct address_span {
    uint64_t low, high;
    union {
        const char *symbol;
        Dwarf_Off die;
    };
};

struct binary {
    Dwfl_Callbacks callbacks;
    Dwfl *session;
    Dwfl_Module *module;
    GArray *symbols, *units;
    GHashTable *functions; /* an array of spans for each unit, by its offset */
    Dwarf *dwarf;
    Dwarf_Addr dwarf_bias;
};

static GArray *spans_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct address_span));
}

static int compare_spans(const void *a, const void *b)
{
    uint64_t left = ((const struct address_span *)a)->low,
             right = ((const struct address_span *)b)->low;
    return (left > right) - (left < right);
}

static const struct address_span *span_containing(const GArray *spans, uint64_t address)
{
    const struct address_span *first = (const struct address_span *)spans->data;
    size_t low = 0, high = spans->len;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (first[middle].low <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address < first[low - 1].high ? &first[low - 1] : NULL;
}

static bool has_build_id(Dwfl_Module *module, const char *expected)
{
    g_autoptr(GString) actual = g_string_new(NULL);
    const unsigned char *bytes;
    GElf_Addr unused;

    for (int i = 0, size = dwfl_module_build_id(module, &bytes, &unused); i < size; i++)
        g_string_append_printf(actual, "%02x", bytes[i]);
    return !*expected || strcmp(actual->str, expected) == 0;
}

int binary_open_file(const char *path)
{
    return g_file_test(path, G_FILE_TEST_IS_REGULAR) ? open(path, O_RDONLY | O_NONBLOCK) : -1;
}

struct binary *binary_open(const char *path, int fd, const char *build_id, char **debug_path)
{
    struct binary *binary = g_new0(struct binary, 1);

    binary->callbacks = (Dwfl_Callbacks){.find_elf = dwfl_build_id_find_elf,
                                         .find_debuginfo = dwfl_standard_find_debuginfo,
                                         .section_address = dwfl_offline_section_address,
                                         .debuginfo_path = debug_path};
    binary->functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    binary->session = dwfl_begin(&binary->callbacks);
    binary->module = dwfl_report_elf(binary->session, path, path, fd, 0, true);
    if (!binary->module)
        close(fd);
    if (binary->module && dwfl_report_end(binary->session, NULL, NULL) == 0 &&
        has_build_id(binary->module, build_id))
        return binary;
    binary_close(binary);
    return NULL;
}

void binary_close(struct binary *binary)
{
    if (!binary)
        return;
    g_clear_pointer(&binary->symbols, g_array_unref);
    g_clear_pointer(&binary->units, g_array_unref);
    g_hash_table_unref(binary->functions);
    dwfl_end(binary->session);
    g_free(binary);
}

static GArray *index_symbols(Dwfl_Module *module)
{
    GArray *spans = spans_new();

    for (int i = 1, count = dwfl_module_getsymtab(module); i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        GElf_Word section;
        const char *name =
            dwfl_module_getsym_info(module, i, &symbol, &address, &section, NULL, NULL);
        if (name && *name && symbol.st_size && section != SHN_UNDEF &&
            GELF_ST_TYPE(symbol.st_info) == STT_FUNC) {
            struct address_span span = {address, address + symbol.st_size, .symbol = name};
            g_array_append_val(spans, span);
        }
    }
    g_array_sort(spans, compare_spans);
    return spans;
}

static const char *symbol_at(struct binary *binary, uint64_t address)
{
    if (!binary->symbols)
        binary->symbols = index_symbols(binary->module);

    const struct address_span *span = span_containing(binary->symbols, address);
    return span ? span->symbol : NULL;
}

static void place_clear(void *data)
{
    g_free(((struct place *)data)->function);
    g_free(((struct place *)data)->file);
}

/* Cuts off a symbol's version, and the ".cold" or ".isra.0" of a part or copy of a function. */
static GArray *add_place(GArray *places, const char *function)
{
    struct place place = {.function = g_strndup(function, function ? strcspn(function, "@.") : 0)};

    if (!places) {
        places = g_array_new(FALSE, FALSE, sizeof place);
        g_array_set_clear_func(places, place_clear);
    }
    return g_array_append_val(places, place);
}

GArray *binary_symbol(struct binary *binary, uint64_t address)
{
    const char *symbol = symbol_at(binary, address);
    return symbol ? add_place(NULL, symbol) : NULL;
}

static void add_spans_of(GArray *spans, Dwarf_Die *die)
{
    struct address_span span = {.die = dwarf_dieoffset(die)};
    Dwarf_Addr base;

    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &span.low, &span.high)) > 0;)
        if (span.low && span.low < span.high) /* the linker leaves discarded code at 0 */
            g_array_append_val(spans, span);
}

static GArray *index_units(Dwarf *dwarf)
{
    GArray *spans = spans_new();
    Dwarf_CU *unit = NULL;
    Dwarf_Die die;

    while (dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0)
        add_spans_of(spans, &die);
    g_array_sort(spans, compare_spans);
    return spans;
}

/* Functions are defined inside namespaces, classes and, as lambdas are, other functions. */
static void index_functions(GArray *spans, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;

    if (depth == MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        if (dwarf_tag(&die) == DW_TAG_subprogram)
            add_spans_of(spans, &die);
        index_functions(spans, &die, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static bool find_function(struct binary *binary, Dwarf_Die *unit, uint64_t address,
                          Dwarf_Die *function)
{
    void *key = GSIZE_TO_POINTER(dwarf_dieoffset(unit));
    GArray *spans = g_hash_table_lookup(binary->functions, key);

    if (!spans) {
        index_functions(spans = spans_new(), unit, 0);
        g_array_sort(spans, compare_spans);
        g_hash_table_insert(binary->functions, key, spans);
    }

    const struct address_span *span = span_containing(spans, address);
    return span && dwarf_offdie(binary->dwarf, span->die, function);
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;

    dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
    return number;
}

/* Only a mangled name says which class and namespace a function is in. */
static const char *name_of(Dwarf_Die *function, const char *symbol)
{
    const char *name = text_of(function, DW_AT_linkage_name);

    if (!name && symbol && g_str_has_prefix(symbol, "_Z"))
        name = symbol;
    return name ? name : text_of(function, DW_AT_name);
}

static void locate_innermost(GArray *places, Dwarf_Die *unit, const char *file, int line)
{
    struct place *place = &g_array_index(places, struct place, places->len - 1);
    const char *directory = text_of(unit, DW_AT_comp_dir);

    if (file && (*file == '/' || (directory && *directory == '/')))
        place->file = g_canonicalize_filename(file, *file == '/' ? "/" : directory);
    else
        place->file = g_strdup(file);
    place->line = line;
}

/* Steps from `scope` to its block or inlined call that holds the address. */
static bool step_inward(Dwarf_Die *scope, uint64_t address)
{
    if (dwarf_child(scope, scope) != 0)
        return false;
    while (dwarf_tag(scope) == DW_TAG_subprogram || dwarf_haspc(scope, address) <= 0)
        if (dwarf_siblingof(scope, scope) != 0)
            return false;
    return true;
}

static void add_inlined(GArray *places, Dwarf_Die *unit, Dwarf_Die scope, uint64_t address)
{
    Dwarf_Files *files = NULL;

    dwarf_getsrcfiles(unit, &files, NULL);
    for (int depth = 0; depth < MAX_NESTING && step_inward(&scope, address); depth++) {
        if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
            continue;
        locate_innermost(places, unit,
                         dwarf_filesrc(files, number_of(&scope, DW_AT_call_file), NULL, NULL),
                         (int)number_of(&scope, DW_AT_call_line));
        add_place(places, name_of(&scope, NULL));
    }
}

GArray *binary_lines(struct binary *binary, uint64_t address)
{
    const char *symbol = symbol_at(binary, address);
    Dwarf_Die unit, function;
    int number = 0;

    if (!binary->units) {
        binary->dwarf = dwfl_module_getdwarf(binary->module, &binary->dwarf_bias);
        binary->units = index_units(binary->dwarf);
    }
    address -= binary->dwarf_bias;

    const struct address_span *span = span_containing(binary->units, address);
    Dwarf_Line *line = span && dwarf_offdie(binary->dwarf, span->die, &unit)
                           ? dwarf_getsrc_die(&unit, address)
                           : NULL;
    if (!line)
        return NULL;

    bool has_function = find_function(binary, &unit, address, &function);
    GArray *places = add_place(NULL, has_function ? name_of(&function, symbol) : symbol);
    if (has_function)
        add_inlined(places, &unit, function, address);
    dwarf_lineno(line, &number);
    locate_innermost(places, &unit, dwarf_linesrc(line, NULL, NULL), number);
    return places;
}
