/* The arithmetic in PyTorch's matrix products and 2-D convolutions. */
#pragma once

/* The floating-point operations of one call, at two for each multiply-add and none for a bias, as
 * torch.profiler counts them. `dims` and `values` are those of an inputs_row. 0 for any other
 * operator, and where the arguments that matter are not known. */
double operator_flops(const char *name, const char *dims, const char *values);
