# Stand-ins for NVIDIA's driver, runtime, CUPTI, cuBLAS and NCCL: see docs/internals/simulator.md.
set(CMAKE_C_VISIBILITY_PRESET hidden)
include_directories(${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
link_libraries(cuda_headers Threads::Threads ${CMAKE_DL_LIBS})

# A shared library that goes by NVIDIA's name: lib${name}.so.${major} in `folder`.
function(add_stand_in target name major folder)
    add_library(${target} SHARED ${ARGN})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${major}
        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
    target_link_options(${target} PRIVATE LINKER:-z,nodelete,-z,defs,-Bsymbolic)
    if(NOT name MATCHES "^(cuda|nccl)$")
        target_compile_definitions(${target} PRIVATE SIM_CUDA_MAJOR=${major})
        target_link_options(${target} PRIVATE LINKER:--default-symver)
    endif()
endfunction()

# CUPTI names each callback after its enumerator, so the headers give the whole table.
foreach(domain driver runtime)
    file(STRINGS ${CUPTI_INCLUDE_DIR}/cupti_${domain}_cbid.h lines REGEX "_CBID_.*= *[0-9]+,")
    list(FILTER lines EXCLUDE REGEX "_CBID_SIZE")
    list(TRANSFORM lines REPLACE "^.*_CBID_([A-Za-z0-9_]+) *= *([0-9]+),.*$" "[\\2] = \"\\1\",\n")
    string(JOIN "" table ${lines})
    file(CONFIGURE OUTPUT ${domain}_callback_names.inc CONTENT "${table}")
endforeach()

add_stand_in(simulated_driver cuda 1 .
    driver/backlog.c driver/calls.c driver/contents.c driver/devices.c driver/graphs.c
    driver/kernels.c driver/ledger.c driver/memory.c driver/queries.c
    driver/streams.c driver/transfers.c)
target_link_libraries(simulated_driver PkgConfig::GLIB)

set(runtime runtime/calls.c runtime/kernels.c runtime/loader.c runtime/queries.c)
set(cupti cupti/activity.c cupti/api_records.c cupti/buffers.c cupti/callbacks.c cupti/graphs.c
    cupti/migrations.c cupti/records.c)
add_stand_in(simulated_runtime cudart 13 . ${runtime})
add_stand_in(simulated_runtime12 cudart 12 cuda12 ${runtime})
add_stand_in(simulated_cupti cupti 13 . ${cupti})
add_stand_in(simulated_cupti12 cupti 12 cuda12 ${cupti})
target_link_libraries(simulated_cupti PkgConfig::GLIB)
target_link_libraries(simulated_cupti12 PkgConfig::GLIB)

# These have a folder of their own, so that a test may put NVIDIA's beside the simulated driver.
foreach(major 12 13)
    add_stand_in(simulated_cublaslt${major} cublasLt ${major} libraries
        libraries/cublaslt.c libraries/launch.c)
    add_stand_in(simulated_cublas${major} cublas ${major} libraries
        libraries/cublas.c libraries/launch.c)
    target_link_libraries(simulated_cublaslt${major} PkgConfig::GLIB)
    target_link_libraries(simulated_cublas${major} simulated_cublaslt${major})
endforeach()
add_stand_in(simulated_nccl nccl 2 libraries
    libraries/nccl.c libraries/nccl_ranges.c libraries/rendezvous.c libraries/launch.c)
target_link_libraries(simulated_nccl PkgConfig::GLIB rt)

# Like NVIDIA's, the static runtime has hidden symbols and no debug information.
add_library(simulated_runtime_static STATIC ${runtime})
set_target_properties(simulated_runtime_static PROPERTIES OUTPUT_NAME cudart_static)
target_compile_definitions(simulated_runtime_static PRIVATE SIM_CUDA_MAJOR=13 SIM_STATIC)
target_compile_options(simulated_runtime_static PRIVATE -O2 -g0)

add_custom_target(simulator)
add_dependencies(simulator simulated_driver simulated_runtime simulated_runtime12
    simulated_runtime_static simulated_cupti simulated_cupti12 simulated_cublas12
    simulated_cublas13 simulated_nccl)
