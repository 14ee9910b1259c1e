# Programs for the tests to trace, all built into this folder of the build tree.
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(PROGRAMS_DIR ${CMAKE_CURRENT_BINARY_DIR})
find_file(CUDART_SHARED NAMES libcudart.so.13 libcudart.so.12 PATHS ${CUDA_LIBRARY_DIR}
    NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH REQUIRED)
if(CMAKE_TOOLCHAIN_FILE)
    set(NVCC ${NVCC} -ccbin ${CMAKE_CXX_COMPILER} PARENT_SCOPE)
    list(APPEND NVCC -ccbin ${CMAKE_CXX_COMPILER})
endif()

# RUNPATH, unlike RPATH, lets LD_LIBRARY_PATH put the simulator in the real runtime's place.
function(set_up_program target runtime)
    set_target_properties(${target} PROPERTIES BUILD_RPATH ${CUDA_LIBRARY_DIR}
        RUNTIME_OUTPUT_DIRECTORY ${PROGRAMS_DIR} LIBRARY_OUTPUT_DIRECTORY ${PROGRAMS_DIR})
    target_link_options(${target} PRIVATE LINKER:--enable-new-dtags,--as-needed)
    target_link_libraries(${target} PRIVATE ${runtime} Threads::Threads ${CMAKE_DL_LIBS} rt m)
endfunction()

# add_cuda_program(NAME SOURCE [REAL_STATIC] [FLAGS nvcc-flag...]) compiles once and links
#   NAME         to the shared runtime, as `nvcc -cudart shared` does;
#   NAME-sim     to the simulator's static runtime, so that it imports no CUDA symbol;
#   NAME-static  to NVIDIA's static runtime, as nvcc does by default; only with REAL_STATIC.
function(add_cuda_program name source)
    cmake_parse_arguments(PARSE_ARGV 2 ARG REAL_STATIC "" FLAGS)
    if(NOT NVCC)
        message(STATUS "No nvcc: skipping the test program ${name}")
        return()
    endif()
    get_filename_component(source ${source} ABSOLUTE)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
    add_custom_command(OUTPUT ${object} VERBATIM COMMENT "Building CUDA object ${name}.o"
        DEPENDS ${source} ${PROJECT_SOURCE_DIR}/tests/programs/check.h
        COMMAND ${NVCC} -std=c++17 -O2 -g -Xcompiler=-fPIC,-Wall,-fno-optimize-sibling-calls
            ${ARG_FLAGS} -c ${source} -o ${object})
    add_custom_target(${name}-object DEPENDS ${object})

    set(targets ${name} ${name}-sim)
    set(runtimes ${CUDART_SHARED} simulated_runtime_static)
    if(ARG_REAL_STATIC)
        list(APPEND targets ${name}-static)
        list(APPEND runtimes ${CUDA_LIBRARY_DIR}/libcudart_static.a)
    endif()
    foreach(target runtime IN ZIP_LISTS targets runtimes)
        add_executable(${target} ${object})
        add_dependencies(${target} ${name}-object)
        set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
        set_up_program(${target} ${runtime})
    endforeach()
endfunction()

add_cuda_program(launch_storm launch_storm.cu REAL_STATIC)
add_cuda_program(api_tour api_tour.cu)
add_cuda_program(api_tour_per_thread api_tour.cu FLAGS --default-stream per-thread)
add_cuda_program(graphs graphs.cu)
add_cuda_program(train train.cu)

# Each file in host/ is a program, or a shared library if its name begins with "lib".
file(GLOB sources CONFIGURE_DEPENDS host/*.c host/*.cpp)
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    if(name MATCHES "^lib")
        add_library(${name} SHARED ${source})
        set_target_properties(${name} PROPERTIES PREFIX "")
    else()
        add_executable(${name} ${source})
    endif()
    target_compile_options(${name} PRIVATE -O2 -g)
    target_link_libraries(${name} PRIVATE cuda_headers)
    set_up_program(${name} ${CUDART_SHARED})
endforeach()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
