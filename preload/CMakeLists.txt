if(NOT CUDA_FOUND)
    return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(trace SHARED ${sources})
set_target_properties(trace PROPERTIES
    C_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
tune_for_events(trace)
target_compile_options(trace PRIVATE -fdata-sections)
target_link_options(trace PRIVATE LINKER:--sort-section=alignment)
target_include_directories(trace PRIVATE .)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    target_compile_options(trace PRIVATE -fno-omit-frame-pointer) # see walk_start()
else()
    find_path(LIBUNWIND_INCLUDE_DIR libunwind.h REQUIRED)
    target_include_directories(trace SYSTEM PRIVATE ${LIBUNWIND_INCLUDE_DIR})
endif()
target_link_libraries(trace PRIVATE channel_bare cupti_search_bare options_bare
    cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
# now: the loader's lock is never needed to bind a symbol later, as in a clone child.
# nodelete: NVTX and the driver keep our addresses after they close us.
target_link_options(trace PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
    LINKER:--exclude-libs=ALL LINKER:--as-needed LINKER:-Bsymbolic LINKER:-z,now LINKER:-z,nodelete
    LINKER:-z,defs)
