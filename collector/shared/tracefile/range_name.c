#include "range_name.h"

#include <string.h>

/* A counter is stored as its digits with a 1 in front: leading zeros survive, and 0 is "none". */
enum {
    COUNTER_MAX_DIGITS = 17
};

static const char *const operator_fields[] = {", seq = ", ", op_id = "};

/* Where the fields that emit_nvtx appends begin, or NULL. */
static const char *find_operator_fields(const char *text)
{
    for (size_t i = 0; i < G_N_ELEMENTS(operator_fields); i++) {
        const char *found = strstr(text, operator_fields[i]);
        if (found && found > text && g_ascii_isdigit(found[strlen(operator_fields[i])]))
            return found;
    }
    return NULL;
}

static bool follows_counting_word(const char *text, const char *digits)
{
    static const char *const words[] = {"step",  "iter",    "iteration", "epoch", "batch",
                                        "frame", "request", "req",       "token"};
    const char *end = digits > text && strchr("_-[(", digits[-1]) ? digits - 1 : digits;

    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        size_t length = strlen(words[i]);
        if ((size_t)(end - text) >= length &&
            g_ascii_strncasecmp(end - length, words[i], length) == 0)
            return true;
    }
    return false;
}

/* Numbers that stand alone count: "step 7", "ProfilerStep#7", "iter_7". Those in a word, a
 * fraction or a list describe: "conv2d", "layer_1", "layers.0.attn", "lr 0.5", "[64, 3]". */
static bool is_counter(const char *text, const char *digits, const char *end, bool in_list)
{
    if (end - digits > COUNTER_MAX_DIGITS || g_ascii_isalpha(*end) ||
        (*end == '.' && g_ascii_isalnum(end[1])))
        return false;
    if (follows_counting_word(text, digits))
        return true;
    if (in_list) /* the producers in emit_nvtx's "input_op_ids = [(12,0), (13,0)]" */
        return digits[-1] == '(' && *end == ',';
    return digits == text ? *end == '\0' : strchr(" #=:/", digits[-1]) != NULL;
}

static size_t split_counters(const char *text, GString *pattern, int64_t *counters)
{
    size_t count = 0, brackets = 0;

    for (const char *at = text; *at;) {
        const char *end = at + strspn(at, "0123456789");
        if (end == at) {
            brackets += *at == '[';
            brackets -= *at == ']' && brackets;
            g_string_append_c(pattern, *at++);
        } else if (count < RANGE_COUNTERS && is_counter(text, at, end, brackets)) {
            for (counters[count] = 1; at < end; at++)
                counters[count] = counters[count] * 10 + (*at - '0');
            count++;
            g_string_append(pattern, RANGE_PLACEHOLDER);
        } else {
            g_string_append_len(pattern, at, end - at);
            at = end;
        }
    }
    return count;
}

static void parse_operator_fields(struct catalog *catalog, const char *fields,
                                  struct range_row *range)
{
    static const char sizes_field[] = ", sizes = ";
    const char *sizes = strstr(fields, sizes_field);

    range->flags |= RANGE_IS_OPERATOR;
    if (g_str_has_prefix(fields, operator_fields[0]))
        range->sequence =
            1 + (int64_t)(g_ascii_strtoull(fields + strlen(operator_fields[0]), NULL, 10) &
                          (TRACE_MAX_TIME - 1));
    if (sizes) {
        sizes += strlen(sizes_field);
        const char *end = strstr(sizes, ", input_op_ids = ");
        struct inputs_row inputs = {.dims = catalog_string(catalog, sizes, end ? end - sizes : -1)};
        range->inputs = catalog_intern(catalog, TABLE_INPUTS, &inputs);
    }
}

void range_name_parse(struct catalog *catalog, const char *text, struct range_row *range)
{
    g_autoptr(GString) pattern = g_string_sized_new(128);
    const char *fields = find_operator_fields(text);

    memset(range->counters, 0, sizeof range->counters);
    range->pattern = 0;
    /* A name that holds the placeholder itself is left whole, so that it expands to itself. */
    if (strstr(text, RANGE_PLACEHOLDER) || !split_counters(text, pattern, range->counters)) {
        range->name = catalog_string(catalog, text, -1);
        return;
    }
    range->name = catalog_string(catalog, pattern->str, (gssize)pattern->len);
    if (!fields)
        return;

    const char *name_end = strstr(pattern->str, fields[2] == 's' ? ", seq = " : ", op_id = ");
    range->pattern = range->name;
    range->name = catalog_string(catalog, pattern->str, name_end - pattern->str);
    parse_operator_fields(catalog, fields, range);
    if (g_strstr_len(text, fields - text, "Backward"))
        range->flags |= RANGE_IS_BACKWARD;
}

void range_name_expand(const struct catalog *catalog, const struct range_row *range, GString *out)
{
    const char *text = catalog_text(catalog, range->pattern ? range->pattern : range->name);

    for (size_t i = 0; i < RANGE_COUNTERS && range->counters[i] >= 10; i++) {
        const char *placeholder = strstr(text, RANGE_PLACEHOLDER);
        char digits[24];
        if (!placeholder)
            break;
        g_snprintf(digits, sizeof digits, "%" G_GINT64_FORMAT, range->counters[i]);
        g_string_append_len(out, text, placeholder - text);
        g_string_append(out, digits + 1);
        text = placeholder + strlen(RANGE_PLACEHOLDER);
    }
    g_string_append(out, text);
}
