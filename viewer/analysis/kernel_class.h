/* What a piece of GPU work is for, as far as its name and its recorded product tell. */
#pragma once

#include <stdatomic.h>

#include "run/run.h"

enum kernel_class {
    KERNEL_COMPUTE,           /* any kernel that is none of the others */
    KERNEL_LAYOUT_CONVERSION, /* NCHW to NHWC and the like */
    KERNEL_FP32_MATMUL,       /* a single-precision matrix product off the tensor cores */
    KERNEL_UNALIGNED_MATMUL,  /* one whose loads are narrower than the hardware's */
    KERNEL_NCCL,
    KERNEL_CUSTOM_COLLECTIVE, /* as vLLM, TensorRT-LLM and PyTorch's symmetric memory have */
    KERNEL_COPY,              /* not a kernel: a copy or memset */
    KERNEL_CLASSES
};

/* `name` is demangled. */
enum kernel_class kernel_class_of_name(const char *name);

static inline bool kernel_communicates(enum kernel_class class)
{
    return class == KERNEL_NCCL || class == KERNEL_CUSTOM_COLLECTIVE;
}

static inline bool kernel_computes(enum kernel_class class)
{
    return class < KERNEL_NCCL;
}

/* Remembers the class of each name of a run. Any thread may ask. */
struct kernel_classes {
    const struct run *run;
    struct name_class {
        atomic_uchar class; /* plus one, or 0 until it is asked for */
        atomic_bool says_tf32;
    } by_name[];
};

struct kernel_classes *kernel_classes_new(const struct run *run);
void kernel_classes_free(struct kernel_classes *classes);
typedef struct kernel_classes KernelClasses;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KernelClasses, kernel_classes_free)

/* For a kernel whose name is new, or may not say all. */
enum kernel_class kernel_class_work_out(struct kernel_classes *classes, const struct gpu_row *work);

static inline enum kernel_class kernel_class_of(struct kernel_classes *classes,
                                                const struct gpu_row *work)
{
    if (work->kind != GPU_KERNEL)
        return KERNEL_COPY;

    unsigned char known = classes->by_name[work->name].class;
    return known && !work->product && !work->collective_number
               ? (enum kernel_class)(known - 1)
               : kernel_class_work_out(classes, work);
}
