/* What a GPU's maker promises for dense matrices. */
#pragma once

#include "run/run.h"

struct peaks;

/* NULL for a GPU that is not in the table. Equal models have one address. */
const struct peaks *peaks_of(const struct run *run, int64_t device);

/* Both give 0 if `peaks` is NULL or the figure is not known. */
double peak_flops_per_ns(const struct peaks *peaks, int64_t number_type);
double peak_bytes_per_ns(const struct peaks *peaks);
