# The programs that scripts/gpu-check traces.
enable_language(CXX)
set(PROGRAMS_DIR ${CMAKE_CURRENT_BINARY_DIR})

# With machine code for every major architecture: a driver cannot compile a newer toolkit's PTX.
add_cuda_program(scenarios scenarios.cu REAL_STATIC FLAGS -arch=all-major -I${CUPTI_INCLUDE_DIR})

add_executable(cublas_gemm cublas_gemm.c)
target_link_libraries(cublas_gemm PRIVATE cuda_headers)
set_up_program(cublas_gemm ${CUDART_SHARED})

add_library(cupti_alone MODULE cupti_alone.c)
target_link_libraries(cupti_alone PRIVATE cuda_headers ${CMAKE_DL_LIBS})
