# libFuzzer targets, which scripts/fuzz builds and runs: see docs/fuzzing.md. In any other build,
# replay.c stands in for libFuzzer and runs the inputs that it is given.
if(CUTRACE_SANITIZE MATCHES fuzzer)
    set(engine -fsanitize=fuzzer)
else()
    add_library(fuzz_replay OBJECT replay.c)
    target_link_libraries(fuzz_replay PkgConfig::GLIB sanitized)
    set(engine fuzz_replay)
endif()
add_library(fuzz_support OBJECT support.c viewing.c)
target_link_libraries(fuzz_support viewer)
add_custom_target(fuzzers)

function(add_fuzzer name)
    add_executable(fuzz_${name} ${name}.c)
    target_link_libraries(fuzz_${name} fuzz_support ${engine} ${ARGN}
        -Wl,--whole-archive viewer -Wl,--no-whole-archive)
    add_dependencies(fuzzers fuzz_${name})
endfunction()

add_fuzzer(trace PkgConfig::ZSTD)
add_fuzzer(pytorch)
add_fuzzer(nsys)
if(TARGET collector)
    add_fuzzer(channel collector)
    target_link_options(fuzz_channel PRIVATE LINKER:--wrap=clock_gettime,--wrap=symbols_open_module)
endif()
