/* Gives kernels the matrix product that the operator around their launch describes. */
#pragma once

#include "tracefile/catalog.h"

/* One call of an operator. All zeros is none. */
struct product_call {
    uint32_t product, serial;
};

struct products *products_new(struct catalog *catalog);
void products_free(struct products *products);

/* None unless the range is a matrix product with shapes. */
struct product_call products_begin_call(struct products *products, const struct range_row *range);

/* For work that the call launched. */
void products_describe(struct products *products, struct product_call call, struct gpu_row *work);
