find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(GLIB REQUIRED IMPORTED_TARGET glib-2.0>=2.68)
if(GLIB_VERSION VERSION_GREATER_EQUAL 2.82)
    # It deprecates g_qsort_with_data(), for a function that 2.68 lacks.
    add_compile_definitions(GLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68)
endif()
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
find_library(IBERTY_LIBRARY iberty REQUIRED)

# Linking this puts a target under CUTRACE_SANITIZE. libtrace.so never does: it lives in programs
# that were not built with the sanitizer's runtime.
add_library(sanitized INTERFACE)
if(CUTRACE_SANITIZE)
    target_compile_options(sanitized INTERFACE
        -fsanitize=${CUTRACE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    # As shared libraries, GCC's UBSan ignores log_path, and its ASan objects to any preload.
    target_link_options(sanitized INTERFACE -fsanitize=${CUTRACE_SANITIZE}
        "$<$<C_COMPILER_ID:GNU>:-static-libasan;-static-libubsan>")
endif()
