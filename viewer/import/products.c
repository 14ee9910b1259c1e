#include "products.h"

#include <string.h>

#include "base/flops.h"

enum {
    RECENT_CALLS = 4096
};

struct products {
    struct catalog *catalog;
    uint32_t call_count;
    struct product_call begun[RECENT_CALLS]; /* by serial: what a call's later kernels get */
};

struct products *products_new(struct catalog *catalog)
{
    struct products *products = g_new0(struct products, 1);

    products->catalog = catalog;
    return products;
}

void products_free(struct products *products)
{
    g_free(products);
}

struct product_call products_begin_call(struct products *products, const struct range_row *range)
{
    struct catalog *catalog = products->catalog;
    const struct inputs_row *inputs = catalog_inputs(catalog, range->inputs);
    struct product_row product;

    if (!range->inputs ||
        !operator_product(catalog_text(catalog, range->name), catalog_text(catalog, inputs->dims),
                          catalog_text(catalog, inputs->types), &product))
        return (struct product_call){0};
    product.flags = PRODUCT_IMPORTED;
    return (struct product_call){catalog_intern(catalog, TABLE_PRODUCT, &product),
                                 ++products->call_count};
}

void products_describe(struct products *products, struct product_call call, struct gpu_row *work)
{
    const char *kernel = catalog_text(products->catalog, work->name);
    struct product_call *begun = &products->begun[call.serial % RECENT_CALLS];

    /* PyTorch's own kernels only copy a bias or an operand. */
    if (!call.product || work->kind != GPU_KERNEL || strstr(kernel, "at::native") ||
        strstr(kernel, "2at6native"))
        return;
    if (begun->serial == call.serial) {
        work->product = begun->product;
        return;
    }

    /* Only the kernel's name tells that TF32 was allowed. */
    struct product_row product = *catalog_product(products->catalog, call.product);
    if (product.type == NUMBER_FP32 && (strstr(kernel, "tf32") || strstr(kernel, "tensorop")))
        product.type = NUMBER_TF32;
    work->product = catalog_intern(products->catalog, TABLE_PRODUCT, &product);
    product.flags |= PRODUCT_CONTINUED;
    *begun = (struct product_call){catalog_intern(products->catalog, TABLE_PRODUCT, &product),
                                   call.serial};
}
