# add_contract(NAME) makes a static library of the sources in the current folder. Those who link it
# can include "NAME/header.h" and see nothing of the folders beside it, so an include across a
# forbidden boundary fails to build.
function(add_contract name)
    file(GLOB sources CONFIGURE_DEPENDS *.c)
    add_library(${name} STATIC ${sources})
    set(view ${CMAKE_CURRENT_BINARY_DIR}/include)
    file(MAKE_DIRECTORY ${view})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${name} SYMBOLIC)
    target_include_directories(${name} INTERFACE ${view})
endfunction()
