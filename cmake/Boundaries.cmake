# Include paths keep each layer from its neighbours' headers (see Contract.cmake), but a path with
# ".." or from the root would get past them. A layer is compiled only once it has none that leads out.

if(CMAKE_SCRIPT_MODE_FILE)
    cmake_minimum_required(VERSION 3.18)
endif()

# The viewer's layers, lowest first. A file may include from its own and from those below.
set(VIEWER_LAYERS base import run analysis output cli)

# Above them are the features: each folder or file in commands/ and reports/. The first in a row may
# include the rest, and no feature may include any other. So that there is no cycle, a feature's row
# goes above every row that names it.
set(VIEWER_FEATURES
    "commands/html     commands/summary commands/advise commands/flame"
    "commands/summary  commands/advise"
    "commands/diff     commands/flame"
    "commands/record   commands/export"
    "commands/export   commands/advise"
)

function(allow_features)
    foreach(row ${VIEWER_FEATURES})
        separate_arguments(row)
        list(POP_FRONT row feature)
        list(APPEND listed ${feature})
        foreach(used ${row})
            if(used IN_LIST listed)
                message(SEND_ERROR " VIEWER_FEATURES: the row of ${feature} names ${used}, whose row\n"
                    " is above it. Move it up; if it cannot go there, the two form a cycle.")
            endif()
        endforeach()
        set(uses_${feature} ${row} PARENT_SCOPE)
    endforeach()
endfunction()

# Sets `part` to a file's layer or feature, and `height` to its place among the layers.
function(place_in_viewer file part height)
    file(RELATIVE_PATH path ${LAYER} ${file})
    string(REGEX MATCH "^((commands|reports)/)?[^/.]+" name ${path})
    if(NOT path MATCHES "/")
        set(name main) # what lies beside main.c is above everything
    endif()
    list(FIND VIEWER_LAYERS ${name} index)
    if(name MATCHES "/|^main$")
        list(LENGTH VIEWER_LAYERS index)
    elseif(index LESS 0)
        message(SEND_ERROR " ${file} is in no layer. Move it, or add ${name} to VIEWER_LAYERS.")
    endif()
    set(${part} ${name} PARENT_SCOPE)
    set(${height} ${index} PARENT_SCOPE)
endfunction()

function(check_viewer_file file)
    place_in_viewer(${file} from from_height)
    get_filename_component(folder ${file} DIRECTORY)
    file(STRINGS ${file} lines REGEX "^[ \t]*#[ \t]*include[ \t]*[\"<]")
    foreach(line ${lines})
        string(REGEX REPLACE "^[^\"<]*[\"<]([^\">]*).*" "\\1" header "${line}")
        get_filename_component(path ${header} ABSOLUTE BASE_DIR ${folder})
        if(NOT EXISTS ${path})
            get_filename_component(path ${header} ABSOLUTE BASE_DIR ${LAYER})
        endif()
        if(from STREQUAL main OR NOT path IN_LIST files)
            continue()
        endif()
        place_in_viewer(${path} to to_height)
        if(to_height GREATER from_height)
            message(SEND_ERROR " ${file}: the include of ${header} points upward.\n"
                " Move what ${from} needs down to it, or have the caller pass that in.")
        elseif(to_height EQUAL from_height AND NOT to STREQUAL from AND NOT to IN_LIST uses_${from})
            message(SEND_ERROR " ${file}: the include of ${header} points sideways.\n"
                " Move what both need to a layer, or list ${to} for ${from} in cmake/Boundaries.cmake.")
        endif()
    endforeach()
endfunction()

# Run as a script: check the files of the folder LAYER.
if(CMAKE_SCRIPT_MODE_FILE)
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
    if(LAYER MATCHES "/viewer$")
        allow_features()
        foreach(file ${files})
            check_viewer_file(${file})
        endforeach()
    endif()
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
