#include "analysis/products/product.h"

#include <glib.h>
#include <inttypes.h>

enum {
    ALIGNMENT_BITS = 128,
    DENSE_FLOPS_PER_BYTE = 20, /* an H100's FP32 peak over its bandwidth; an A100's is half that */
};

static const struct {
    const char *name;
    int bits;
} types[NUMBER_TYPES] = {
    [NUMBER_FP64] = {"fp64", 64},
    [NUMBER_FP32] = {"fp32", 32},
    [NUMBER_TF32] = {"tf32", 32},
    [NUMBER_FP16] = {"fp16", 16},
    [NUMBER_BF16] = {"bf16", 16},
    [NUMBER_FP8] = {"fp8", 8},
    [NUMBER_FP6] = {"fp6", 6},
    [NUMBER_FP4] = {"fp4", 4},
    [NUMBER_INT8] = {"int8", 8},
    [NUMBER_INT32] = {"int32", 32},
    [NUMBER_COMPLEX64] = {"complex64", 64},
    [NUMBER_COMPLEX128] = {"complex128", 128},
};

static enum number_type known(int64_t type)
{
    return type > 0 && type < NUMBER_TYPES ? type : NUMBER_UNKNOWN;
}

const char *number_type_name(int64_t type)
{
    return types[known(type)].name;
}

double product_flops(const struct product_row *product)
{
    bool is_complex =
        product->input_type == NUMBER_COMPLEX64 || product->input_type == NUMBER_COMPLEX128;

    return (is_complex ? 8.0 : 2.0) * MAX(product->m, 0) * MAX(product->n, 0) * MAX(product->k, 0) *
           MAX(product->batch, 0);
}

double product_flops_per_byte(const struct product_row *product)
{
    double m = product->m, n = product->n, k = product->k, flops = product_flops(product);
    int input = types[known(product->input_type)].bits;
    int output = types[known(product->output_type)].bits;

    return flops && input && output
               ? flops / product->batch / (((m + n) * k * input + m * n * output) / 8)
               : 0;
}

bool product_is_dense(const struct product_row *product)
{
    return product_flops_per_byte(product) >= DENSE_FLOPS_PER_BYTE;
}

char *product_describe(const struct product_row *product)
{
    GString *text = g_string_new(NULL);

    g_string_printf(text, "m=%" PRId64 ", n=%" PRId64 ", k=%" PRId64, product->m, product->n,
                    product->k);
    if (product->batch > 1)
        g_string_append_printf(text, ", in batches of %" PRId64, product->batch);
    return g_string_free(text, FALSE);
}

char *product_describe_padding(const struct product_row *product, enum number_type type)
{
    const int64_t sizes[] = {product->m, product->n, product->k};
    int bits = types[known(type)].bits;
    int64_t multiple = bits ? ALIGNMENT_BITS / bits : 1;
    /* Where it is known which sizes lie along a matrix's rows, the others do not matter. */
    int64_t suspects = product->flags & PRODUCT_UNALIGNED ?: PRODUCT_UNALIGNED;
    GString *text = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
        if (suspects & PRODUCT_UNALIGNED_M << i && sizes[i] > 0 && sizes[i] % multiple)
            g_string_append_printf(text, "%s%c from %" PRId64 " to %" PRIu64,
                                   text->len ? " and " : "", "mnk"[i], sizes[i],
                                   (uint64_t)sizes[i] + multiple - sizes[i] % multiple);
    return g_string_free(text, !text->len);
}
