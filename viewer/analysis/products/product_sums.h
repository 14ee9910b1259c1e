/* Sums over the kernels of matrix products. */
#pragma once

#include "analysis/products/peaks.h"
#include "analysis/steps/steps.h"
#include "base/tally.h"

struct product_sums {
    int64_t count; /* of calls, each of which may launch several kernels */
    int64_t total_ns;
    double flops;
    double timed_flops;    /* without those whose kernel lost its times */
    double ideal_ns;       /* what those would take at the GPU's peak */
    int64_t unrated_count; /* of calls for whose type and GPU no peak is known */
};

extern const struct tally_type tally_of_product_sums;

void product_sums_add(struct product_sums *sums, const struct product_sums *more);

/* Both are not finite where they are not known. */
double product_sums_tflops(const struct product_sums *sums, double nanoseconds);
double product_sums_peak_percent(const struct product_sums *sums, double nanoseconds);

struct product_totals {
    struct product_sums products;
    int64_t kernel_ns; /* of all kernels, products or not */
    int64_t gpu_count; /* of pairs of a process and a GPU on which it ran a product */
    int64_t process_count;
    int64_t step_count, step_ns; /* of those processes, after warm-up */
};

/* The parts of a key. */
enum {
    PRODUCT_KEY_PRODUCT,
    PRODUCT_KEY_SITE,
    PRODUCT_KEY_CAPTURE_SITE,
    PRODUCT_KEY_DEVICE
};

/* One scan. `by_place`, unless NULL, is a tally_of_product_sums for the run's workers. */
struct product_totals sum_products(struct run *run, struct tally *by_place);

/* The same as a part of another's scan, whose batches of GPU rows it takes on any worker. With
 * `steps`, only what steady steps launched counts. */
struct product_pass *product_pass_new(const struct run *run, const struct steps *steps,
                                      struct tally *by_place);
void product_pass_add(const struct batch *batch, void *data);
struct product_totals product_pass_finish(struct product_pass *pass); /* and frees it */

static inline bool run_has_products(const struct run *run)
{
    return catalog_size(run->catalog, TABLE_PRODUCT) > 1;
}
