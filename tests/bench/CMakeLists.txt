# Stand-ins that do nothing, so that a benchmark's figure is the tracer's alone. See scripts/bench.
add_library(empty_runtime SHARED empty_runtime.c)
set_target_properties(empty_runtime PROPERTIES OUTPUT_NAME cudart SUFFIX .so.13)
target_link_options(empty_runtime PRIVATE LINKER:--default-symver)

add_library(empty_cupti SHARED empty_cupti.c)
set_target_properties(empty_cupti PROPERTIES OUTPUT_NAME cupti SUFFIX .so.13)

add_library(cupti_only MODULE cupti_only.c)
add_library(launch_loop SHARED launch_loop.c)
add_executable(launch_bench launch_bench.c launch_loop.c)
add_executable(make_trace make_trace.c)

foreach(target empty_runtime empty_cupti cupti_only launch_loop launch_bench)
    target_compile_options(${target} PRIVATE -O2)
    target_link_libraries(${target} PRIVATE cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
target_link_libraries(launch_loop PRIVATE empty_runtime)
target_link_libraries(launch_bench PRIVATE empty_runtime empty_cupti)
target_link_libraries(make_trace tracefile)
