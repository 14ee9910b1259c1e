#include "analysis/kernel_class.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "analysis/sweep/call_class.h"

static void kernels_are_classed_by_their_own_names(void **state G_GNUC_UNUSED)
{
    static const struct {
        enum kernel_class class;
        const char *name;
    } cases[] = {
        {KERNEL_NCCL, "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(ncclDevComm*, ncclWork*)"},
        {KERNEL_NCCL, "ncclDevKernel_AllGather_RING_LL(ncclDevKernelArgsStorage<4096ul>)"},
        {KERNEL_CUSTOM_COLLECTIVE, "void vllm::cross_device_reduce_2stage<half, 8>(int)"},
        {KERNEL_CUSTOM_COLLECTIVE, "void (anonymous namespace)::multimem_all_reduce_kernel<int>()"},
        {KERNEL_CUSTOM_COLLECTIVE, "void tensorrt_llm::kernels::twoShotAllReduceKernel<half>(int)"},
        {KERNEL_LAYOUT_CONVERSION, "void cudnn::engines_precompiled::nchwToNhwcKernel<float>(int)"},
        {KERNEL_LAYOUT_CONVERSION, "void tensorTransformGeneric<float, float>(int)"},
        {KERNEL_LAYOUT_CONVERSION, "void genericReformat::copyPackedKernel<float, __half>(int)"},
        {KERNEL_LAYOUT_CONVERSION, "void cuInt8::nchwToNcqhw4<float>(float const*)"},
        {KERNEL_LAYOUT_CONVERSION, "cuInt8::nhwc8Tonchw(__half const*, float*)"},
        {KERNEL_LAYOUT_CONVERSION, "void phi::funcs::TilingSwapDim1And2<float, 256>(int)"},
        {KERNEL_LAYOUT_CONVERSION, "void paddle::operators::TransposeSimpleKernel<float>(int)"},
        {KERNEL_FP32_MATMUL, "volta_sgemm_32x32_sliced1x4_nt"},
        {KERNEL_FP32_MATMUL, "void cutlass::Kernel2<cutlass_80_simt_sgemm_64x64_nn_align1>(int)"},
        {KERNEL_UNALIGNED_MATMUL, "void cutlass::Kernel<cutlass_80_tensorop_s1688gemm_align2>()"},
        {KERNEL_UNALIGNED_MATMUL,
         "void cutlass::Kernel<cutlass_80_tensorop_f16_s16816gemm_align4>()"},
        {KERNEL_COMPUTE, "void cutlass::Kernel<cutlass_80_tensorop_f16_s16816gemm_align8>()"},
        {KERNEL_COMPUTE, "void cutlass::Kernel<cutlass_80_tensorop_d884gemm_64x32_align1>()"},
        {KERNEL_COMPUTE, "sm80_xmma_fprop_implicit_gemm_tf32f32_nhwckrsc_nchw_tilesize128x128x16"},
        {KERNEL_COMPUTE, "void at::native::max_pool_backward_nchw<float, float>(float const*)"},
        {KERNEL_COMPUTE, "void scale<AllReduceParams>(ncclComm*, nchwToNhwcParams)"},
        {KERNEL_COMPUTE, "void warpAllReduceSum(float*)"},
        {KERNEL_COMPUTE, "void sgemm<true, false>(float const*)"},
        {KERNEL_COMPUTE, ""},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        if (kernel_class_of_name(cases[i].name) != cases[i].class)
            fail_msg("%s is of class %d", cases[i].name, kernel_class_of_name(cases[i].name));
}

static void runtime_and_driver_calls_class_alike(void **state G_GNUC_UNUSED)
{
    static const struct {
        enum call_class class;
        const char *runtime, *driver;
    } cases[] = {
        {CALL_CLASS_GRAPH_LAUNCH, "cudaGraphLaunch", "cuGraphLaunch"},
        {CALL_CLASS_SYNCHRONISE, "cudaDeviceSynchronize", "cuCtxSynchronize"},
        {CALL_CLASS_BLOCKING_COPY, "cudaMemcpyToSymbol", "cuMemcpyDtoH"},
        {CALL_CLASS_ASYNC_COPY, "cudaMemsetAsync", "cuMemcpyHtoDAsync"},
        {CALL_CLASS_ALLOCATE, "cudaHostAlloc", "cuMemAlloc"},
        {CALL_CLASS_FREE, "cudaFreeHost", "cuMemFree"},
        {CALL_CLASS_OTHER, "cudaMallocAsync", "cuMemFreeAsync"},
        {CALL_CLASS_OTHER, "cudaGraphAddMemcpyNode", "cuLaunchKernel"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_int_equal(call_class_of_name(cases[i].runtime), cases[i].class);
        assert_int_equal(call_class_of_name(cases[i].driver), cases[i].class);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_are_classed_by_their_own_names),
        cmocka_unit_test(runtime_and_driver_calls_class_alike),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
