# The programs that scripts/gpu-check traces. They hold machine code for every major architecture,
# since a driver cannot compile the PTX of a newer toolkit, and no search path: they travel.
set(source ${CMAKE_CURRENT_SOURCE_DIR}/scenarios.cu)
add_custom_command(OUTPUT scenarios.o
    COMMAND ${NVCC} -c -g -O2 -arch=all-major -o scenarios.o ${source}
        -Xcompiler=-Wall,-Wextra,-fno-optimize-sibling-calls
        "$<$<BOOL:${CUTRACE_WERROR}>:-Xcompiler=-Werror>"
    DEPENDS ${source} require.h
    COMMAND_EXPAND_LISTS VERBATIM)
foreach(linkage static shared)
    add_custom_command(OUTPUT scenarios-${linkage}
        COMMAND ${NVCC} -cudart ${linkage} -o scenarios-${linkage} scenarios.o -ldl -lpthread
        DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/scenarios.o
        VERBATIM)
endforeach()

add_executable(gpu-gemm gemm.c)
target_link_libraries(gpu-gemm PRIVATE
    cuda_headers ${CUDA_LIBRARY_DIR}/libcudart.so.13 ${CMAKE_DL_LIBS})
set_target_properties(gpu-gemm PROPERTIES OUTPUT_NAME gemm SKIP_BUILD_RPATH ON)

add_custom_target(gpu-programs ALL DEPENDS scenarios-static scenarios-shared gpu-gemm)
