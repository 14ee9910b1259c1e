/* The arithmetic in PyTorch's matrix products and 2-D convolutions. */
#pragma once

#include "tracefile/schema.h"

/* The floating-point operations of one call, at two for each multiply-add and none for a bias, as
 * torch.profiler counts them. `dims` and `values` are those of an inputs_row. 0 for any other
 * operator, and where the arguments that matter are not known. */
double operator_flops(const char *name, const char *dims, const char *values);

/* The shape and types of an operator that is one matrix product, with m and n as its result's rows
 * and columns. `types` is that of an inputs_row, and may be empty. False for any other operator. */
bool operator_product(const char *name, const char *dims, const char *types,
                      struct product_row *product);
