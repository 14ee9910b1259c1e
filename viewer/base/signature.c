#include "base/signature.h"

#include <stdbool.h>
#include <string.h>

#include "base/terminal.h"

/* The length of an anonymous namespace at `at`, as libiberty or Nsight Systems writes it. */
static size_t anonymous_length(const char *at)
{
    const char *spelling = *at == '(' ? "(anonymous namespace)::" : "<unnamed>::";

    return strncmp(at, spelling, strlen(spelling)) == 0 ? strlen(spelling) : 0;
}

static bool is_word_character(char c)
{
    return g_ascii_isalnum(c) || c == '_';
}

/* The length of "operator()", "operator<<" and the like at `at`, whose brackets don't pair up. */
static size_t operator_length(const char *name, const char *at)
{
    size_t length = strlen("operator");

    if (strncmp(at, "operator", length) != 0 || (at > name && is_word_character(at[-1])))
        return 0;
    if (strncmp(at + length, "()", 2) == 0 || strncmp(at + length, "[]", 2) == 0)
        return length + 2;
    return length + (at[length] == ' ' ? 1 : strspn(at + length, "<>=-+*/%&|^!~"));
}

/* Just past the bracket that closes the one at `at`; NULL if none does. */
static const char *skip_group(const char *name, const char *at)
{
    size_t depth = 0;

    while (*at) {
        size_t skipped = *at == 'o' ? operator_length(name, at) : 0;
        if (skipped || (at[0] == '-' && at[1] == '>')) {
            at += skipped ? skipped : 2;
            continue;
        }
        depth += strchr("<({[", *at) != NULL;
        depth -= strchr(">)}]", *at) != NULL;
        at++;
        if (!depth)
            return at;
    }
    return NULL;
}

struct span {
    const char *start, *end;
};

/* Finds the function's own name, template arguments included. */
static struct span find_function(const char *name)
{
    struct span whole = {name, name + strlen(name)}, function = {name, NULL};

    for (const char *at = name, *next; *at; at = next) {
        size_t skipped = anonymous_length(at) ? anonymous_length(at) : operator_length(name, at);
        next = skipped ? at + skipped : strchr("<({[", *at) ? skip_group(name, at) : at + 1;
        if (!next)
            return whole;
        if (skipped)
            continue;
        if (*at == '(' && at > name && at[-1] != ' ')
            function.end = at;
        else if (*at == ' ' && !function.end && (*next != '<' || anonymous_length(next)))
            function.start = next;
    }
    return function.end ? function : whole;
}

char *name_base(const char *name)
{
    struct span function = find_function(name);
    GString *base = g_string_new(NULL);

    for (const char *at = function.start, *next; at < function.end; at = next) {
        size_t kept = operator_length(name, at);
        if (anonymous_length(at)) {
            next = at + anonymous_length(at);
            continue;
        }
        if (!kept && at > function.start && strchr("<(", *at) && at[-1] != ' ') {
            if ((next = skip_group(name, at)))
                continue;
            kept = function.end - at;
        }
        next = at + MAX(kept, 1);
        g_string_append_len(base, at, next - at);
    }
    return g_string_free(base, FALSE);
}

const char *name_unqualified(const char *base)
{
    const char *last = g_strrstr(base, "::");

    return last && last[2] ? last + 2 : base;
}

static char *without_namespaces(const char *name)
{
    GString *plain = g_string_new(NULL);

    for (const char *at = name; *at;) {
        const char *end = at;
        while (is_word_character(*end))
            end++;
        if (anonymous_length(at)) {
            at += anonymous_length(at);
        } else if (end > at && strncmp(end, "::", 2) == 0) {
            at = end + 2;
        } else {
            end += end == at;
            g_string_append_len(plain, at, end - at);
            at = end;
        }
    }
    return g_string_free(plain, FALSE);
}

enum worth {
    WORTH_NOTHING,
    WORTH_A_LITTLE, /* an element type */
    WORTH_MOST
};

static enum worth worth_of(const char *word)
{
    static const char *const wrapper_words[] = {"lambda",
                                                "operator",
                                                "const",
                                                "unsigned",
                                                "signed",
                                                "true",
                                                "false",
                                                "void",
                                                "char",
                                                "Array",
                                                "array",
                                                "tuple",
                                                "C",
                                                "Int",
                                                "integral_constant",
                                                "gpu_kernel_impl",
                                                "gpu_kernel_impl_nocast",
                                                "OffsetCalculator",
                                                "TrivialOffsetCalculator",
                                                "LoadWithoutCast",
                                                "StoreWithoutCast",
                                                "ReduceOp",
                                                "func_wrapper_t",
                                                "TensorListMetadata",
                                                "TensorListScalarListMetadata",
                                                "BinaryFunctor",
                                                "AUnaryFunctor",
                                                "BUnaryFunctor",
                                                "enable_if",
                                                "type",
                                                NULL};
    static const char *const types[] = {
        "float",    "double", "int",        "long",   "short",         "bool", "Half",
        "BFloat16", "half_t", "bfloat16_t", "__half", "__nv_bfloat16", NULL};

    if (g_ascii_isdigit(*word) || g_strv_contains(wrapper_words, word))
        return WORTH_NOTHING;
    return g_strv_contains(types, word) ? WORTH_A_LITTLE : WORTH_MOST;
}

enum {
    MAX_WORDS = 12
};

/* Adds the words in template arguments that are worth just so much. Casts and parameter lists
 * tell nothing, except that a lambda's has the element type. */
static void gather_words(const char *arguments, enum worth worth, GPtrArray *words)
{
    for (const char *at = arguments, *end; at && *at && words->len < MAX_WORDS; at = end) {
        for (end = at; is_word_character(*end);)
            end++;
        if (end == at) {
            bool is_lambda = at - arguments >= 6 && strncmp(at - 6, "lambda", 6) == 0;
            bool skips = *at == '(' && (worth == WORTH_MOST || !is_lambda);
            end = skips ? skip_group(arguments, at) : at + 1;
            continue;
        }

        g_autofree char *word = g_strndup(at, end - at);
        if (worth_of(word) == worth &&
            !g_ptr_array_find_with_equal_func(words, word, g_str_equal, NULL))
            g_ptr_array_add(words, g_steal_pointer(&word));
    }
}

/* "base<word, word>", with as many words as fit, and the first even if both must be cut for it. */
static char *join_words(const char *base, const GPtrArray *words, size_t width)
{
    size_t room = width - strlen("<>"), first = strlen(words->pdata[0]);
    size_t base_width = MAX(room - MIN(first, room), room / 3);
    g_autofree char *head = terminal_elide(base, base_width);
    g_autofree char *word = terminal_elide(words->pdata[0], room - terminal_columns(head));
    GString *text = g_string_new(NULL);

    g_string_printf(text, "%s<%s", head, word);
    for (guint i = 1; i < words->len; i++)
        if (terminal_columns(text->str) + strlen(words->pdata[i]) + strlen(", >") <= width)
            g_string_append_printf(text, ", %s", (const char *)words->pdata[i]);
    g_string_append_c(text, '>');
    return g_string_free(text, FALSE);
}

char *name_shorten(const char *name, size_t width)
{
    enum {
        NARROWEST_WITH_WORDS = 16
    };
    g_autofree char *safe = terminal_safe(name);
    if (terminal_columns(safe) <= width)
        return g_steal_pointer(&safe);

    struct span span = find_function(safe);
    g_autofree char *function = g_strndup(span.start, span.end - span.start);
    if (terminal_columns(function) <= width)
        return g_steal_pointer(&function);

    g_autofree char *plain = without_namespaces(function);
    const char *arguments = strchr(plain, '<');
    if (terminal_columns(plain) <= width || !arguments)
        return terminal_elide(plain, width);

    g_autofree char *base = name_base(safe);
    g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);
    gather_words(arguments, WORTH_MOST, words);
    gather_words(arguments, WORTH_A_LITTLE, words);
    if (!words->len || width < NARROWEST_WITH_WORDS)
        return terminal_elide(width < NARROWEST_WITH_WORDS ? name_unqualified(base) : plain, width);
    return join_words(name_unqualified(base), words, width);
}
