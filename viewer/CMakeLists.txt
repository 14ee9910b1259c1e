pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET libelf)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c)

# Each page, script and style sheet becomes a NUL-terminated string, named for its path in this
# folder: a/b.js is `extern const char asset_a_b_js[]`.
file(GLOB_RECURSE assets CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.js *.css *.html)
foreach(asset ${assets})
    string(MAKE_C_IDENTIFIER asset_${asset} symbol)
    set(input ${CMAKE_CURRENT_SOURCE_DIR}/${asset})
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
    add_custom_command(OUTPUT ${output}
        COMMAND ${CMAKE_COMMAND} -DINPUT=${input} -DOUTPUT=${output} -DSYMBOL=${symbol}
                -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
        DEPENDS ${input} embed.cmake VERBATIM)
    list(APPEND sources ${output})
endforeach()

add_library(viewer STATIC ${sources})
tune_for_events(viewer)
target_include_directories(viewer PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(viewer PUBLIC tracefile cupti_search options sanitized PkgConfig::LIBELF
    PkgConfig::GLIB PkgConfig::YAJL PkgConfig::SQLITE PkgConfig::ZLIB ${IBERTY_LIBRARY}
    Threads::Threads m)

# Nothing names a command but its own file, so the linker must be told to keep them all.
add_executable(cutrace main.c)
target_link_libraries(cutrace -Wl,--whole-archive viewer -Wl,--no-whole-archive)
set_target_properties(cutrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
