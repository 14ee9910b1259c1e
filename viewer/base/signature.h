/* Shorter forms of demangled C++ names. Any other text passes through as it is. */
#pragma once

#include <glib.h>

/* Without return type, template arguments or parameters: "at::native::reduce_kernel". */
char *name_base(const char *name);

/* The part of a base name after its namespaces: "reduce_kernel". */
const char *name_unqualified(const char *base);

/* The most telling form that fits in `width` columns, safe for a terminal. PyTorch and CUTLASS have
 * hundreds of kernels with one base name, so the last thing to go is what the template was made
 * from: "vectorized_elementwise_kernel<CUDAFunctor_add, float>". */
char *name_shorten(const char *name, size_t width);
