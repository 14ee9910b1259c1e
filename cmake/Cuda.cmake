# Finds NVIDIA's headers, in a toolkit or in unpacked wheels. The product links nothing of CUDA's.
# Sets CUDA_FOUND, CUDA_ROOT, CUDA_LIBRARY_DIR and NVCC, and defines the target cuda_headers.
find_program(NVCC nvcc HINTS ${CUDA_ROOT} ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(NVCC AND NOT CUDA_ROOT)
    get_filename_component(CUDA_ROOT ${NVCC}/../.. ABSOLUTE)
endif()
find_path(CUDA_INCLUDE_DIR cuda_runtime_api.h HINTS ${CUDA_ROOT}/include)
find_path(CUPTI_INCLUDE_DIR cupti.h HINTS ${CUDA_ROOT}/include ${CUDA_ROOT}/extras/CUPTI/include)
find_path(CUDA_LIBRARY_DIR libcudart_static.a HINTS ${CUDA_ROOT}/lib64 ${CUDA_ROOT}/lib)

if(CUDA_INCLUDE_DIR AND CUPTI_INCLUDE_DIR)
    set(CUDA_FOUND TRUE)
    add_library(cuda_headers INTERFACE)
    target_include_directories(cuda_headers SYSTEM INTERFACE
        ${CUDA_INCLUDE_DIR} ${CUPTI_INCLUDE_DIR})
else()
    message(STATUS "No CUDA and CUPTI headers: building the viewer only (see -DCUDA_ROOT)")
endif()
