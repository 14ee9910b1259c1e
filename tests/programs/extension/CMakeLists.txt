# Objects only: the tests link them to each of the runtimes that they can find.
if(NOT NVCC)
    return()
endif()
foreach(major 12 13)
    set(object ${PROGRAMS_DIR}/extension${major}.o)
    # CUDA 12 has no __cudaLaunchKernel; this macro makes nvcc launch as it did then.
    add_custom_command(OUTPUT ${object} VERBATIM DEPENDS extension.cu
        COMMAND ${NVCC} -O2 -g -Xcompiler=-fPIC,-Wall $<$<EQUAL:${major},12>:-Xcompiler=-D__NV_LEGACY_LAUNCH>
            -DKERNEL=kernel_of_${major} -c ${CMAKE_CURRENT_SOURCE_DIR}/extension.cu -o ${object}
        COMMAND_EXPAND_LISTS)
    add_custom_target(extension${major}-object ALL DEPENDS ${object})
endforeach()
