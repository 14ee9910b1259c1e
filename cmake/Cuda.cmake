# Finds CUDA 13 or later, in a toolkit or in the wheels that scripts/setup unpacks. The product
# links nothing of CUDA's. -DCUDA_ROOT=DIR names the one place to look. Only the tests need more
# than headers.
# Sets CUDA_FOUND, CUDA_ROOT, CUDA_INCLUDE_DIR, CUDA_LIBRARY_DIR, CUPTI_INCLUDE_DIR,
# CUPTI_LIBRARY_DIR and NVCC, and defines the target cuda_headers.

# Sets `result` to the directory of the first file that matches, or to nothing. Scripts and tests
# read it from the cache; it is worked out afresh each time, so parts of two toolkits never mix.
function(cuda_directory_of result)
    set(directory "")
    foreach(pattern ${ARGN})
        file(GLOB matches ${pattern})
        if(matches AND NOT directory)
            list(GET matches 0 match)
            get_filename_component(directory ${match} DIRECTORY)
        endif()
    endforeach()
    set(${result} "${directory}" CACHE INTERNAL "")
endfunction()

# Sets CUDA_FOUND if `root` holds everything that the build needs.
function(cuda_try root)
    cuda_directory_of(CUDA_INCLUDE_DIR
        ${root}/include/cuda_runtime_api.h ${root}/targets/*/include/cuda_runtime_api.h)
    cuda_directory_of(CUDA_LIBRARY_DIR
        ${root}/lib64/libcudart_static.a ${root}/lib/libcudart_static.a
        ${root}/targets/*/lib/libcudart_static.a)
    cuda_directory_of(CUPTI_INCLUDE_DIR
        ${CUDA_INCLUDE_DIR}/cupti.h ${root}/extras/CUPTI/include/cupti.h)
    cuda_directory_of(CUPTI_LIBRARY_DIR
        ${CUDA_LIBRARY_DIR}/libcupti.so.* ${root}/extras/CUPTI/lib64/libcupti.so.*)
    if(CUTRACE_TESTS AND NOT (EXISTS ${root}/bin/nvcc AND CUDA_LIBRARY_DIR))
        return()
    endif()
    if(EXISTS ${CUDA_INCLUDE_DIR}/nvtx3 AND CUPTI_INCLUDE_DIR)
        file(STRINGS ${CUDA_INCLUDE_DIR}/cuda_runtime_api.h line REGEX "define +CUDART_VERSION ")
        string(REGEX MATCH "[0-9]+" version "${line}")
        if(version GREATER_EQUAL 13000)
            set(CUDA_FOUND TRUE PARENT_SCOPE)
        endif()
    endif()
endfunction()

if(CUDA_ROOT)
    set(cuda_candidates ${CUDA_ROOT})
elseif(SKBUILD)
    # pip has unpacked the wheels that pyproject.toml requires into one of these.
    list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia/cu13 OUTPUT_VARIABLE cuda_candidates)
else()
    set(cuda_candidates $ENV{CUDA_HOME})
    find_program(NVCC_ON_PATH nvcc)
    if(NVCC_ON_PATH)
        get_filename_component(nvcc ${NVCC_ON_PATH} REALPATH)
        list(APPEND cuda_candidates ${nvcc}/../..)
    endif()
    set(user_cache "$ENV{XDG_CACHE_HOME}")
    if(NOT user_cache)
        set(user_cache $ENV{HOME}/.cache)
    endif()
    list(APPEND cuda_candidates /usr/local/cuda ${user_cache}/cutrace/cuda-13/nvidia/cu13)
endif()

set(CUDA_FOUND FALSE)
set(NVCC "" CACHE INTERNAL "")
foreach(candidate ${cuda_candidates})
    get_filename_component(candidate ${candidate} ABSOLUTE)
    cuda_try(${candidate})
    if(CUDA_FOUND)
        set(CUDA_ROOT ${candidate})
        if(EXISTS ${CUDA_ROOT}/bin/nvcc)
            set(NVCC ${CUDA_ROOT}/bin/nvcc CACHE INTERNAL "")
        endif()
        break()
    endif()
endforeach()

if(CUDA_FOUND)
    message(STATUS "CUDA: ${CUDA_ROOT}")
    add_library(cuda_headers INTERFACE)
    target_include_directories(cuda_headers SYSTEM INTERFACE
        ${CUDA_INCLUDE_DIR} ${CUPTI_INCLUDE_DIR})
elseif(SKBUILD)
    message(FATAL_ERROR "NVIDIA's headers are missing. Install the build requirements of "
        "pyproject.toml, or name a CUDA 13 toolkit with -C cmake.define.CUDA_ROOT=DIR.")
else()
    message(STATUS "No CUDA 13 with nvcc, CUPTI and NVTX: building the viewer only. "
        "Run scripts/setup to fetch one, or name a toolkit with -DCUDA_ROOT.")
endif()
