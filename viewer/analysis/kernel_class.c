#include "analysis/kernel_class.h"

#include <fnmatch.h>
#include <string.h>

#include "analysis/products/product.h"
#include "base/signature.h"
#include "run/pattern.h"

/* Globs for a kernel's own name, without its arguments, where anything may be mentioned. Case does
 * not matter, and the first match wins. */
static const struct {
    enum kernel_class class;
    const char *glob;
} patterns[] = {
    {KERNEL_NCCL, "nccl*"},
    {KERNEL_NCCL, "*::nccl*Kernel*"},

    {KERNEL_NCCL, "rccl*Kernel*"},

    /* Inductor names a kernel after the operators around it, which may be collectives. */
    {KERNEL_COMPUTE, "triton_*_fused_*"},

    /* DeepEP is deep_ep:: in its source and dpsk::ep:: in DeepSeek's own traces, and forks rename
     * it again. The inner names stay. */
    {KERNEL_COMPUTE, "*get_dispatch_layout*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*internode::*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*internode_ll::*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*intranode::*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*notify_dispatch*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*cached_notify*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*[_:]ep::*dispatch*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*[_:]ep::*combine*"},
    /* TensorRT-LLM's and FlashInfer's exchange of tokens. */
    {KERNEL_COMPUTE, "*moeA2APrepare*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*moeA2A*DispatchKernel"},
    {KERNEL_CUSTOM_COLLECTIVE, "*moeA2A*CombineKernel"},
    /* NVSHMEM. Its barriers are in no namespace. */
    {KERNEL_CUSTOM_COLLECTIVE, "*nvshmem*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*_on_stream_kernel*"},
    /* PyTorch's symmetric memory. */
    {KERNEL_CUSTOM_COLLECTIVE, "*symmetric_memory::*"},
    {KERNEL_CUSTOM_COLLECTIVE, "multimem_*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*cross_device_reduce*"}, /* vLLM, SGLang, AITER */
    {KERNEL_CUSTOM_COLLECTIVE, "*mscclpp*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*msccl*Kernel*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*userbuffers_*"}, /* Transformer Engine, TensorRT-LLM */
    /* These reduce within one GPU. */
    {KERNEL_COMPUTE, "*warp*all*reduce*"},
    {KERNEL_COMPUTE, "*block*all*reduce*"},
    {KERNEL_COMPUTE, "*small*reduce*"},
    {KERNEL_COMPUTE, "*AllReduceInitKernel*"},
    /* The rest say what they do, as oneshotAllreduceFusionKernel does. */
    {KERNEL_CUSTOM_COLLECTIVE, "*all_reduce*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*allreduce*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*all_gather*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*allgather*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*reduce_scatter*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*reducescatter*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*all_to_all*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*alltoall*"},
    {KERNEL_CUSTOM_COLLECTIVE, "*all2all*"},

    {KERNEL_LAYOUT_CONVERSION, "*nchwToNhwc*"},
    {KERNEL_LAYOUT_CONVERSION, "*nhwcToNchw*"},
    {KERNEL_LAYOUT_CONVERSION, "*tensorTransformGeneric*"},
    {KERNEL_LAYOUT_CONVERSION, "*genericReformat*"},
    {KERNEL_LAYOUT_CONVERSION, "*cuInt8::n[ch]*ToN[ch]*"},
    {KERNEL_LAYOUT_CONVERSION, "*TilingSwapDim1And2*"},
    {KERNEL_LAYOUT_CONVERSION, "*TransposeSimpleKernel*"},

    /* cuBLAS's names. A program's own sgemm is not cured by a library's switch. */
    {KERNEL_FP32_MATMUL, "*_sgemm_[0-9]*x[0-9]*"},
    {KERNEL_FP32_MATMUL, "sgemm_[0-9]*x[0-9]*"},
    {KERNEL_FP32_MATMUL, "sgemm_largek_*"},
    {KERNEL_FP32_MATMUL, "magma_sgemmEx_kernel"},
    {KERNEL_FP32_MATMUL, "sm*_xmma_gemm_f32f32_f32f32_f32_*ffma*"},
};

/* CUTLASS's kernels are all called Kernel, and say what they are in its template argument. */
static enum kernel_class class_of_cutlass(const char *name)
{
    if (strstr(name, "_simt_sgemm_"))
        return KERNEL_FP32_MATMUL;

    const char *alignment = strstr(name, "_align");
    if (!alignment || !strstr(name, "gemm") || !strstr(name, "tensorop"))
        return KERNEL_COMPUTE;

    /* It counts elements, and full speed takes 16 bytes. */
    guint64 elements = g_ascii_strtoull(alignment + strlen("_align"), NULL, 10);
    bool is_wide = strstr(name, "_d884") || strstr(name, "_z884") || strstr(name, "_c1688");
    bool is_half = strstr(name, "f16") || strstr(name, "_h16") || strstr(name, "_h884");
    return !is_wide && elements && elements < (is_half ? 8 : 4) ? KERNEL_UNALIGNED_MATMUL
                                                                : KERNEL_COMPUTE;
}

enum kernel_class kernel_class_of_name(const char *name)
{
    g_autofree char *base = name_base(name);

    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        if (!fnmatch(patterns[i].glob, base, FNM_CASEFOLD))
            return patterns[i].class;
    return strstr(base, "cutlass") ? class_of_cutlass(name) : KERNEL_COMPUTE;
}

struct kernel_classes *kernel_classes_new(const struct run *run)
{
    struct kernel_classes *classes = g_malloc0(
        sizeof *classes + catalog_size(run->catalog, TABLE_STRING) * sizeof *classes->by_name);

    classes->run = run;
    return classes;
}

void kernel_classes_free(struct kernel_classes *classes)
{
    g_free(classes);
}

static enum kernel_class class_in_run(const struct run *run, string_id id)
{
    const char *name = names_demangled(run->names, id);
    enum kernel_class class = kernel_class_of_name(name);

    for (char *const *pattern = run->collectives; pattern && *pattern; pattern++)
        if (class != KERNEL_NCCL && pattern_matches_kernel(*pattern, name))
            return KERNEL_CUSTOM_COLLECTIVE;
    return class;
}

/* Kernels' names vary with every release, but what cuBLAS and NCCL were asked for is certain. */
static enum kernel_class class_by_purpose(const struct run *run, const struct gpu_row *work,
                                          bool says_tf32)
{
    const struct product_row *product = catalog_product(run->catalog, work->product);

    if (work->collective_number)
        return KERNEL_NCCL;
    if (product->flags & PRODUCT_IMPORTED || !product_is_dense(product))
        return KERNEL_COMPUTE;
    /* The environment can allow TF32 behind the program's back. */
    if (product->type == NUMBER_FP32)
        return says_tf32 ? KERNEL_COMPUTE : KERNEL_FP32_MATMUL;
    return product->flags & PRODUCT_UNALIGNED ? KERNEL_UNALIGNED_MATMUL : KERNEL_COMPUTE;
}

enum kernel_class kernel_class_work_out(struct kernel_classes *classes, const struct gpu_row *work)
{
    struct name_class *known = &classes->by_name[work->name];

    if (!known->class) {
        known->says_tf32 = strstr(run_text(classes->run, work->name), "tf32");
        known->class = class_in_run(classes->run, work->name) + 1;
    }
    if (known->class - 1 == KERNEL_COMPUTE && (work->product || work->collective_number))
        return class_by_purpose(classes->run, work, known->says_tf32);
    return known->class - 1;
}
