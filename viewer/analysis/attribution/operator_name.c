#include "analysis/attribution/operator_name.h"

#include <string.h>

#include "analysis/attribution/library.h"
#include "base/signature.h"

/* The common overloads that begin in lower case, longer ones before their own endings. A rare one
 * stays in the name. */
static const char *const overloads[] = {
    "_grad_input", "_output_mask", "_dtype_layout", "_memory_format", "_start_step", "_out_mode",
    "_using_ints", "_padding_idx", "_tensor_lr",    "_no_stats",      "_dim_max",    "_dim_min",
    "_correction", "_decimals",    "_device",       "_dim",           "_dimname",    "_dims",
    "_dtype",      "_float",       "_generator",    "_input",         "_int",        "_low",
    "_m",          "_msg",         "_names",        "_other",         "_out",        "_output",
    "_padding",    "_scalar",      "_self",         "_src",           "_stable",     "_start",
    "_two",        "_unary",       "_value",        "_values",        "_vec",        NULL};

/* Operators whose own names only look as if they ended in an overload. */
static const char *const whole_names[] = {"*_along_dim",      "*_assert_scalar", "*_backward_input",
                                          "*_batch_dim",      "*_except_dim",    "*_get_values",
                                          "*_grid_generator", "*_with_dims",     "_cast_*",
                                          "_resize_output",   "dense_dim",       "linalg__powsum",
                                          "matrix_H",         "numpy_T",         "refine_names",
                                          "sparse_dim",       "unique_dim",      NULL};

/* The length of `name` without the overload at its end; all of it, if there is none. */
static size_t length_before_overload(const char *name)
{
    const char *doubled = strstr(name + 1, "__");

    if (doubled) /* "__and___Tensor", or in place: "add__Tensor" */
        return doubled - name + (g_str_has_prefix(name, "__") ? 2 : 1);
    for (const char *at = name + 1; (at = strchr(at, '_')); at++)
        if (g_ascii_isupper(at[1]))
            return at - name;
    for (const char *const *overload = overloads; *overload; overload++)
        if (g_str_has_suffix(name + 1, *overload))
            return strlen(name) - strlen(*overload);
    return strlen(name);
}

/* torchgen names each struct in at::_ops for its operator and overload, joined by "_". */
static char *aten_operator(char *name)
{
    for (size_t length; *name && !matches_any_glob(whole_names, name) &&
                        (length = length_before_overload(name)) < strlen(name);)
        name[length] = '\0';
    return g_strconcat("aten::", name, NULL);
}

/* What lies between the two, cut out in place; NULL unless `name` has both, around one word. */
static char *word_between(char *name, const char *prefix, const char *suffix)
{
    if (!g_str_has_prefix(name, prefix) || !g_str_has_suffix(name + strlen(prefix), suffix))
        return NULL;

    char *word = name + strlen(prefix);
    size_t length = strlen(word) - strlen(suffix);
    if (!length || memchr(word, ':', length))
        return NULL;
    word[length] = '\0';
    return word;
}

char *operator_of_function(const char *function)
{
    static const char *const hand_written_nodes[] = {"AccumulateGrad", "CopyBackwards",
                                                     "CopySlices", NULL};
    g_autofree char *base = name_base(function);
    char *word;

    if ((word = word_between(base, "at::_ops::", "::call")) ||
        (word = word_between(base, "at::_ops::", "::redispatch")))
        return aten_operator(word);
    if ((word = word_between(base, "torch::autograd::generated::", "::apply")))
        return g_strdup(word);
    if ((word = word_between(base, "c10d::ops::", "CUDA")))
        return g_strconcat("c10d::", word, NULL);
    if ((word = word_between(base, "torch::autograd::", "::apply")) &&
        g_strv_contains(hand_written_nodes, word))
        return g_steal_pointer(&base);
    return NULL;
}

char *operator_of_python_function(const struct shown_frame *frames, size_t count)
{
    bool is_backward = g_str_has_prefix(frames->name, "torch::autograd::PyNode::apply(");

    if (!is_backward &&
        !(frames->kind == SHOWN_NATIVE && strstr(frames->name, "THPFunction_apply")))
        return NULL;
    /* Decorators may stand before the method, but no native code does. */
    for (size_t i = 1; i < count && frames[i].kind == SHOWN_PYTHON; i++) {
        const char *name = frames[i].name, *method = strrchr(name, '.');

        if (!method || !g_str_equal(method, is_backward ? ".backward" : ".forward"))
            continue;

        const char *dot = memrchr(name, '.', method - name), *class = dot ? dot + 1 : name;
        return g_strdup_printf("%.*s%s", (int)(method - class), class,
                               is_backward ? "Backward" : "");
    }
    return NULL;
}
