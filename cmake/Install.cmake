# The binaries find one another side by side, as in the build directory, and are installed so:
#
#   libexec/cutrace/    cutrace, cutrace-collector, libtrace.so
#   bin/cutrace         a relative link, as is lib/libtrace.so, so the prefix can be moved
#
# A plain install takes the components `product` and `links`. The others are asked for by name:
# `launcher` by a wheel, which cannot hold links, and `gpu-check` by scripts/package.
set(private_dir libexec/cutrace)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME product)

set(binaries cutrace)
if(CUDA_FOUND)
    list(APPEND binaries cutrace-collector trace)
endif()
# Libraries from outside the loader's path, such as a cluster's modules, are still found.
set_target_properties(${binaries} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${binaries} DESTINATION ${private_dir})
install(FILES LICENSE README.md DESTINATION share/doc/cutrace)
install(DIRECTORY docs DESTINATION share/doc/cutrace)
install(DIRECTORY fleet/ DESTINATION share/cutrace)

# Installs what `cutrace ARGN` prints as share/PATH.
function(install_printed path)
    set(file ${PROJECT_BINARY_DIR}/share/${path})
    get_filename_component(folder ${path} DIRECTORY)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
    add_custom_command(OUTPUT ${file} COMMAND cutrace ${ARGN} > ${file} DEPENDS cutrace VERBATIM)
    install(FILES ${file} DESTINATION share/${folder})
endfunction()
install_printed(man/man1/cutrace.1 help --manual man)
install_printed(bash-completion/completions/cutrace completion)
add_custom_target(manual ALL DEPENDS ${PROJECT_BINARY_DIR}/share/man/man1/cutrace.1
    ${PROJECT_BINARY_DIR}/share/bash-completion/completions/cutrace)

function(install_link folder name)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/CMakeFiles/links)
    set(link ${PROJECT_BINARY_DIR}/CMakeFiles/links/${name})
    file(CREATE_LINK ../${private_dir}/${name} ${link} SYMBOLIC)
    install(FILES ${link} DESTINATION ${folder} COMPONENT links)
endfunction()
install_link(bin cutrace)
if(CUDA_FOUND)
    install_link(lib libtrace.so)
endif()

add_executable(launcher packaging/launcher.c)
target_compile_definitions(launcher PRIVATE PRIVATE_DIR="${private_dir}")
set_target_properties(launcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY CMakeFiles/launcher
    OUTPUT_NAME cutrace)
if(SKBUILD)
    install(TARGETS launcher DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT launcher)
endif()

if(CUTRACE_TESTS AND CUDA_FOUND)
    set(workloads scenarios scenarios-static scenarios-sim cublas_gemm cupti_alone)
    add_custom_target(packed)
    add_dependencies(packed ${binaries} manual ${workloads} libcupti_client simulator)
    set(component COMPONENT gpu-check EXCLUDE_FROM_ALL)
    install(TARGETS ${workloads} DESTINATION ${private_dir}/tests/gpu ${component})
    install(TARGETS libcupti_client DESTINATION ${private_dir}/tests/programs ${component})
    install(DIRECTORY ${PROJECT_BINARY_DIR}/tests/simulator DESTINATION ${private_dir}/tests
        ${component} FILES_MATCHING PATTERN *.so.* REGEX "/(CMakeFiles|torch-[^/]*)$" EXCLUDE)
    install(PROGRAMS tests/simulator/enter.sh tests/simulator/stubs.sh DESTINATION tests/simulator
        ${component})
    install(PROGRAMS scripts/gpu-check scripts/compare-callbacks DESTINATION scripts ${component})
    install(DIRECTORY tests/gpu DESTINATION tests ${component}
        FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
    install(FILES packaging/workloads-notice.txt DESTINATION share/doc/cutrace/licences ${component})
endif()
