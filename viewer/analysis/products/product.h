/* The arithmetic and memory traffic of a matrix product, and its shape in words. */
#pragma once

#include "tracefile/schema.h"

/* "bf16"; NULL if it is unknown. */
const char *number_type_name(int64_t type);

/* Of one call: two for each multiply-add, or eight if it is complex. */
double product_flops(const struct product_row *product);

/* Divided by the least that it can move: each matrix once. 0 if a type is unknown. */
double product_flops_per_byte(const struct product_row *product);

/* Whether faster arithmetic would make it faster, on any GPU with tensor cores. */
bool product_is_dense(const struct product_row *product);

/* "m=4096, n=64, k=1024, in batches of 8", for g_free(). */
char *product_describe(const struct product_row *product);

/* "m from 50257 to 50264", for g_free(). NULL if no size needs padding to be aligned as `type`. */
char *product_describe_padding(const struct product_row *product, enum number_type type);
