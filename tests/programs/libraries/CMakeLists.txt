# Programs that are linked to the simulator's cuBLAS or NCCL. NVIDIA's have the same sonames.
function(add_library_user name source)
    add_executable(${name} ${source})
    target_compile_options(${name} PRIVATE -O2 -g)
    target_link_libraries(${name} PRIVATE cuda_headers ${ARGN})
    set_up_program(${name} ${CUDART_SHARED})
    # A toolkit may have NVIDIA's beside its runtime.
    set_target_properties(${name} PROPERTIES
        BUILD_RPATH "$<TARGET_FILE_DIR:simulated_nccl>;${CUDA_LIBRARY_DIR}")
endfunction()

add_library_user(products12 products.c simulated_cublas12 simulated_cublaslt12)
add_library_user(products13 products.c simulated_cublas13 simulated_cublaslt13)
add_library_user(groups groups.c simulated_nccl)
