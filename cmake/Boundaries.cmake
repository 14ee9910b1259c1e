# Include paths keep each layer from its neighbours' headers (see Contract.cmake), but a path with
# ".." or from the root would get past them. A layer is compiled only once it has none that leads out.

# Run as a script: check the files of the folder LAYER.
if(CMAKE_SCRIPT_MODE_FILE)
    cmake_minimum_required(VERSION 3.18)
    file(GLOB_RECURSE files ${LAYER}/*.c ${LAYER}/*.h ${LAYER}/*.inc)
    foreach(file ${files})
        file(STRINGS ${file} lines REGEX "^[ \t]*#[ \t]*include[ \t]*[\"<](/|[^\">]*\\.\\./)")
        get_filename_component(folder ${file} DIRECTORY)
        foreach(line ${lines})
            string(REGEX REPLACE "^[^\"<]*[\"<]([^\">]*).*" "\\1" header "${line}")
            get_filename_component(path ${header} ABSOLUTE BASE_DIR ${folder})
            if(NOT path IN_LIST files OR NOT line MATCHES "include[ \t]*\"")
                message(SEND_ERROR " ${file}: the include of ${header} leads out of its layer.\n"
                    " Include a contract as \"NAME/header.h\", if this layer may link it.")
            endif()
        endforeach()
    endforeach()
    return()
endif()

get_property(contracts GLOBAL PROPERTY CONTRACTS)
foreach(layer ${contracts} collector trace viewer)
    if(TARGET ${layer})
        get_target_property(folder ${layer} SOURCE_DIR)
        file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/*.c ${folder}/*.h ${folder}/*.inc)
        set(stamp ${PROJECT_BINARY_DIR}/CMakeFiles/${layer}.boundary)
        add_custom_command(OUTPUT ${stamp} VERBATIM COMMENT "Checking the includes of ${layer}"
            DEPENDS ${files} ${CMAKE_CURRENT_LIST_FILE}
            COMMAND ${CMAKE_COMMAND} -DLAYER=${folder} -P ${CMAKE_CURRENT_LIST_FILE}
            COMMAND ${CMAKE_COMMAND} -E touch ${stamp})
        add_custom_target(${layer}-boundary DEPENDS ${stamp})
        add_dependencies(${layer} ${layer}-boundary)
    endif()
endforeach()
