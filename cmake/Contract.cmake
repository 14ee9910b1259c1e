# add_contract(NAME) makes a static library of the sources in the current folder. Those who link it
# can include "NAME/header.h" and see nothing of the folders beside it, so an include across a
# forbidden boundary fails to build.
function(add_contract name)
    get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
    file(GLOB sources CONFIGURE_DEPENDS *.c)
    add_library(${name} STATIC ${sources})
    set_property(GLOBAL APPEND PROPERTY CONTRACTS ${name})
    set(view ${CMAKE_CURRENT_BINARY_DIR}/include)
    file(MAKE_DIRECTORY ${view})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${folder} SYMBOLIC)
    target_include_directories(${name} INTERFACE ${view})
endfunction()

# add_preloaded_contract(NAME [CONTRACT...]) is for those that libtrace.so needs too. It links
# NAME_bare, a second build that is never under a sanitizer.
function(add_preloaded_contract name)
    list(TRANSFORM ARGN APPEND _bare OUTPUT_VARIABLE bare_contracts)
    add_contract(${name})
    add_contract(${name}_bare)
    target_link_libraries(${name} PUBLIC ${ARGN} sanitized)
    target_link_libraries(${name}_bare PUBLIC ${bare_contracts})
endfunction()
