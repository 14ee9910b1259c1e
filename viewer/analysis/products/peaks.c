#include "analysis/products/peaks.h"

#include <fnmatch.h>
#include <string.h>

struct peaks {
    const char *name;                        /* a glob for the name that the driver gives */
    double fp32, tf32, half, fp8, int8, fp4; /* TFLOP/s, without sparsity */
    double terabytes_per_second;
};

/* From the vendors' figures as they are collected in
 * https://github.com/stas00/ml-engineering/blob/master/compute/accelerator/README.md, which has
 * none for FP64. It gives the GB200 no bandwidth, so that is the B200's. The first match counts. */
/* clang-format off */
static const struct peaks table[] = {
    /* name                  fp32  tf32   half  fp8   int8  fp4    TB/s */
    {"*A100-SXM4-80GB",      19.5, 156,   312,  0,    624,  0,     2.0},
    {"*A100-SXM4-40GB",      19.5, 156,   312,  0,    624,  0,     1.6},
    {"*A100[- ]*",           19.5, 156,   312,  0,    624,  0,     0},
    {"NVIDIA L40S",          91.6, 183,   362,  733,  733,  0,     0.86},
    {"NVIDIA H100 PCIe",     51,   378,   756,  1513, 1513, 0,     2.0},
    {"NVIDIA H100 80GB HBM3", 67,  494.5, 989,  1979, 1979, 0,     3.35},
    {"NVIDIA H200",          67,   494.5, 989,  1979, 1979, 0,     4.8},
    {"NVIDIA B200",          0,    1125,  2250, 4500, 4500, 9000,  8.0},
    {"NVIDIA GB200",         0,    1250,  2500, 5000, 5000, 10000, 8.0},
};
/* clang-format on */

const struct peaks *peaks_of(const struct run *run, int64_t device)
{
    const char *name = run_text(run, run_device(run, device)->row.name);

    /* A MIG instance is a part of the GPU that it is named after. */
    for (size_t i = 0; i < G_N_ELEMENTS(table) && !strstr(name, "MIG"); i++)
        if (fnmatch(table[i].name, name, 0) == 0)
            return &table[i];
    return NULL;
}

static double teraflops(const struct peaks *peaks, int64_t number_type)
{
    switch (number_type) {
    case NUMBER_FP32:
        return peaks->fp32;
    case NUMBER_TF32:
        return peaks->tf32;
    case NUMBER_FP16:
    case NUMBER_BF16:
        return peaks->half;
    case NUMBER_FP8:
        return peaks->fp8;
    case NUMBER_INT8:
        return peaks->int8;
    case NUMBER_FP4:
        return peaks->fp4;
    default:
        return 0;
    }
}

double peak_flops_per_ns(const struct peaks *peaks, int64_t number_type)
{
    return peaks ? 1e3 * teraflops(peaks, number_type) : 0;
}

double peak_bytes_per_ns(const struct peaks *peaks)
{
    return peaks ? 1e3 * peaks->terabytes_per_second : 0;
}
