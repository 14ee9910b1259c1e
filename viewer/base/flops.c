#include "base/flops.h"

#include <glib.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>
#include <yajl/yajl_tree.h>

enum {
    MAX_RANK = 16,
    MAX_ARGUMENTS_TEXT = 4096, /* far more than these operators have; it bounds the nesting */
};

typedef struct yajl_val_s JsonTree;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JsonTree, yajl_tree_free)

/* A tensor's sizes, or a list such as a stride. Its rank is 0 if it is not known. */
struct extent {
    size_t rank;
    double size[MAX_RANK];
};

struct arguments {
    yajl_val dims, values;
};

static yajl_val parse(const char *text)
{
    return strlen(text) <= MAX_ARGUMENTS_TEXT ? yajl_tree_parse(text, NULL, 0) : NULL;
}

static yajl_val element(yajl_val list, size_t index)
{
    return YAJL_IS_ARRAY(list) && index < list->u.array.len ? list->u.array.values[index] : NULL;
}

static struct extent extent_of(yajl_val list)
{
    struct extent extent = {0};

    for (yajl_val size; (size = element(list, extent.rank));) {
        if (extent.rank == MAX_RANK || !YAJL_IS_INTEGER(size) || YAJL_GET_INTEGER(size) < 0)
            return (struct extent){0};
        extent.size[extent.rank++] = (double)YAJL_GET_INTEGER(size);
    }
    return extent;
}

static struct extent tensor(const struct arguments *arguments, size_t index)
{
    return extent_of(element(arguments->dims, index));
}

/* PyTorch writes each value as text: "[2, 2]", "False". */
static const char *value(const struct arguments *arguments, size_t index)
{
    yajl_val text = element(arguments->values, index);

    return YAJL_IS_STRING(text) ? text->u.string : "";
}

/* A value for height and one for width; one alone stands for both. */
static struct extent pair(const struct arguments *arguments, size_t index)
{
    g_autoptr(JsonTree) list = parse(value(arguments, index));
    struct extent extent = extent_of(list);

    if (extent.rank == 1)
        extent.size[extent.rank++] = extent.size[0];
    return extent;
}

static double product(const struct extent *extent, size_t first)
{
    double count = extent->rank ? 1 : 0;

    for (size_t i = first; i < extent->rank; i++)
        count *= extent->size[i];
    return count;
}

/* Counting from the last, which is 1. Sizes that it lacks are 1, as in broadcasting. */
static double from_end(const struct extent *extent, size_t place)
{
    return place <= extent->rank ? extent->size[extent->rank - place] : 1;
}

struct sizes {
    double m, n, k, batch;
};

/* What torch.matmul does with two arguments from `first` on, which covers mm, bmm and the rest. */
static struct sizes product_sizes(const struct arguments *arguments, size_t first)
{
    struct extent left = tensor(arguments, first), right = tensor(arguments, first + 1);
    bool right_is_vector = right.rank == 1;

    if (!left.rank || !right.rank ||
        from_end(&left, 1) != from_end(&right, right_is_vector ? 1 : 2))
        return (struct sizes){0};

    struct sizes sizes = {from_end(&left, 2), right_is_vector ? 1 : from_end(&right, 1),
                          from_end(&left, 1), 1};
    for (size_t place = 3; place <= MAX(left.rank, right.rank); place++)
        sizes.batch *=
            from_end(&left, place) == 1 ? from_end(&right, place) : from_end(&left, place);
    return sizes;
}

static double matrix_product(const struct arguments *arguments, size_t first)
{
    struct sizes sizes = product_sizes(arguments, first);

    return 2 * sizes.m * sizes.n * sizes.k * sizes.batch;
}

static double linear(const struct arguments *arguments, size_t first)
{
    struct extent input = tensor(arguments, first), weight = tensor(arguments, first + 1);

    return weight.rank == 2 && from_end(&input, 1) == weight.size[1]
               ? 2 * product(&input, 0) * weight.size[0]
               : 0;
}

/* Each of `results` is a sum over one filter. Groups only make the filters thinner. */
static double filter_sums(const struct extent *results, const struct extent *weight)
{
    return weight->rank == 4 ? 2 * product(results, 0) * product(weight, 1) : 0;
}

static double convolve(const struct arguments *arguments, size_t stride_at, size_t padding_at,
                       size_t dilation_at)
{
    struct extent image = tensor(arguments, 0), weight = tensor(arguments, 1);
    struct extent stride = pair(arguments, stride_at), padding = pair(arguments, padding_at);
    struct extent dilation = pair(arguments, dilation_at);

    if (image.rank < 3 || image.rank > 4 || stride.rank != 2 || padding.rank != 2 ||
        dilation.rank != 2 || !product(&stride, 0))
        return 0;
    image.size[image.rank - 3] = weight.size[0];
    for (size_t axis = 0; axis < 2; axis++) {
        double *size = &image.size[image.rank - 2 + axis];
        double reach = dilation.size[axis] * (weight.size[2 + axis] - 1) + 1;
        *size = MAX(floor((*size + 2 * padding.size[axis] - reach) / stride.size[axis]) + 1, 0);
    }
    return filter_sums(&image, &weight);
}

/* input, weight, bias, stride, padding, dilation and then, except in conv2d, transposed */
static double convolution(const struct arguments *arguments, size_t first)
{
    struct extent input = tensor(arguments, 0), weight = tensor(arguments, 1);

    return g_str_equal(value(arguments, first + 3), "True")
               ? filter_sums(&input, &weight)
               : convolve(arguments, first, first + 1, first + 2);
}

/* input, weight, padding, stride, dilation */
static double cudnn_convolution(const struct arguments *arguments, size_t first)
{
    return convolve(arguments, first + 1, first, first + 2);
}

/* The output's gradient, then the weight. */
static double input_gradient(const struct arguments *arguments, size_t first)
{
    struct extent output = tensor(arguments, first), weight = tensor(arguments, first + 1);

    return filter_sums(&output, &weight);
}

/* The output's gradient, input, weight, ... The input's and the weight's gradients each cost what
 * the forward pass did, and a mask says which of them are wanted. */
static double convolution_backward(const struct arguments *arguments, size_t mask_at)
{
    enum {
        TRANSPOSED_AT = 7
    };
    g_auto(GStrv) mask = g_strsplit(value(arguments, mask_at), ",", 0);
    struct extent results = tensor(arguments, g_str_equal(value(arguments, TRANSPOSED_AT), "True"));
    struct extent weight = tensor(arguments, 2);

    if (g_strv_length(mask) != 3)
        return 0;
    return (!!strstr(mask[0], "True") + !!strstr(mask[1], "True")) * filter_sums(&results, &weight);
}

static const struct {
    const char *name;
    double (*flops)(const struct arguments *arguments, size_t first);
    size_t first; /* the argument from which that function counts */
} operators[] = {
    {"aten::mm", matrix_product, 0},
    {"aten::bmm", matrix_product, 0},
    {"aten::mv", matrix_product, 0},
    {"aten::matmul", matrix_product, 0},
    {"aten::_scaled_mm", matrix_product, 0},
    {"aten::addmm", matrix_product, 1},
    {"aten::addmm_", matrix_product, 1},
    {"aten::_addmm_activation", matrix_product, 1},
    {"aten::addmv", matrix_product, 1},
    {"aten::addbmm", matrix_product, 1},
    {"aten::baddbmm", matrix_product, 1},
    {"aten::linear", linear, 0},
    {"aten::conv2d", convolution, 3},
    {"aten::convolution", convolution, 3},
    {"aten::_convolution", convolution, 3},
    {"aten::cudnn_convolution", cudnn_convolution, 2},
    {"aten::cudnn_convolution_backward_input", input_gradient, 1},
    {"aten::convolution_backward", convolution_backward, 10},
};

double operator_flops(const char *name, const char *dims, const char *values)
{
    for (size_t i = 0; i < G_N_ELEMENTS(operators); i++) {
        if (!g_str_equal(name, operators[i].name))
            continue;

        g_autoptr(JsonTree) dims_tree = parse(dims);
        g_autoptr(JsonTree) values_tree = parse(values);
        return operators[i].flops(&(struct arguments){dims_tree, values_tree}, operators[i].first);
    }
    return 0;
}

static enum number_type type_named(const char *name)
{
    static const struct {
        const char *prefix;
        enum number_type type;
    } types[] = {
        {"float", NUMBER_FP32},
        {"double", NUMBER_FP64},
        {"c10::Half", NUMBER_FP16},
        {"c10::BFloat16", NUMBER_BF16},
        {"c10::Float8", NUMBER_FP8},
        {"c10::Float4", NUMBER_FP4},
        {"c10::complex<float>", NUMBER_COMPLEX64},
        {"c10::complex<double>", NUMBER_COMPLEX128},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        if (g_str_has_prefix(name, types[i].prefix))
            return types[i].type;
    return NUMBER_UNKNOWN;
}

bool operator_product(const char *name, const char *dims, const char *types,
                      struct product_row *product)
{
    size_t i = 0;

    while (i < G_N_ELEMENTS(operators) && !g_str_equal(name, operators[i].name))
        i++;
    if (i == G_N_ELEMENTS(operators) || operators[i].flops != matrix_product)
        return false;

    g_autoptr(JsonTree) dims_tree = parse(dims);
    g_autoptr(JsonTree) types_tree = parse(types);
    struct arguments arguments = {dims_tree, types_tree};
    struct sizes sizes = product_sizes(&arguments, operators[i].first);
    enum number_type type = type_named(value(&arguments, operators[i].first));
    double volume = sizes.m * sizes.n * sizes.k * sizes.batch;

    if (!(volume >= 1 && volume < (double)INT64_MAX))
        return false;
    /* Products of narrow types are usually kept in 16 bits; the trace does not say. */
    *product = (struct product_row){
        (int64_t)sizes.m,
        (int64_t)sizes.n,
        (int64_t)sizes.k,
        (int64_t)sizes.batch,
        type,
        type,
        .output_type = type == NUMBER_FP8 || type == NUMBER_FP4 ? NUMBER_BF16 : type};
    return true;
}
