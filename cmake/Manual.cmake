# A tool's --help and its man page come from one text, so they cannot disagree. Nothing that is
# compiled has to run for that, and CMake is the only tool, so a cross build has the pages too.
#
# A text has GNU's form. "Usage:" and its indented lines come first, and then a sentence that says
# what the tool does. A line such as "Options:" begins a section. An entry of a list is indented by
# up to six spaces, and two spaces part its term from its meaning; deeper lines continue it.
set(help_folder "${PROJECT_BINARY_DIR}/help")
set(man_folder "${PROJECT_BINARY_DIR}/man/man1")

# Leaves an unchanged file alone, so that nothing is built again.
function(qmp_write_if_changed path content)
    file(CONFIGURE OUTPUT "${path}" CONTENT "@content@" @ONLY)
endfunction()

function(qmp_help_to_roff name text result)
    string(REPLACE "\\" "\\e" text "${name}\n${text}\n")
    string(REPLACE "-" "\\-" text "${text}")
    string(REPLACE "'" "\\(aq" text "${text}")
    if(NOT text MATCHES "^([^\n]+)\n[Uu]sage: +([^\n]+\n( [^\n]+\n)*)\n*([^ \n].*)$")
        message(FATAL_ERROR "The help of ${name} does not begin with \"Usage:\" and a sentence")
    endif()
    set(title "${CMAKE_MATCH_1}")
    set(text "${CMAKE_MATCH_4}")
    string(REGEX REPLACE "\n +(or: +)?" "\n.br\n" synopsis "${CMAKE_MATCH_2}")
    string(REGEX REPLACE "\\.[ \n].*" "" summary "${text}")
    string(REPLACE "\n" " " summary "${summary}")
    string(TOUPPER "${title}" heading)
    string(CONCAT page ".TH ${heading} 1 \"\" \"QMP ${QMP_RELEASE}\"\n.nh\n.ad l\n"
        ".SH NAME\n${title} \\- ${summary}\n.SH SYNOPSIS\n${synopsis}.SH DESCRIPTION\n")

    # No lists here: they would split the lines at semicolons.
    set(gap "")
    while(text MATCHES "^([^\n]*)\n(.*)$")
        set(line "${CMAKE_MATCH_1}")
        set(text "${CMAKE_MATCH_2}")
        if(line STREQUAL "")
            set(gap ".PP\n")
            continue()
        elseif(line MATCHES "^([A-Z][^.]*):$")
            string(TOUPPER "${CMAKE_MATCH_1}" heading)
            string(APPEND page ".SH ${heading}\n")
        elseif(line MATCHES "^       +(.*)$")
            string(APPEND page "\\&${CMAKE_MATCH_1}\n")
        elseif(line MATCHES "^ +([^ ]+( [^ ]+)*) *(.*)$")
            string(APPEND page ".TP\n\\fB${CMAKE_MATCH_1}\\fR\n")
            if(NOT CMAKE_MATCH_3 STREQUAL "")
                string(APPEND page "\\&${CMAKE_MATCH_3}\n")
            endif()
        else()
            string(APPEND page "${gap}\\&${line}\n")
        endif()
        set(gap "")
    endwhile()
    set(${result} "${page}" PARENT_SCOPE)
endfunction()

# Further arguments go to install().
function(qmp_install_page name roff)
    qmp_write_if_changed("${man_folder}/${name}.1" "${roff}")
    install(FILES "${man_folder}/${name}.1" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1" ${ARGN})
endfunction()

# The text is the files, one after the other. Sets `page`. The target's sources can include
# "help/NAME.h", whose string is NAME_help, with underscores for hyphens.
function(qmp_add_help name)
    cmake_parse_arguments(PARSE_ARGV 1 help "" TARGET FILES)
    set(text "")
    foreach(path IN LISTS help_FILES)
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
        file(READ "${path}" part)
        string(APPEND text "${part}")
    endforeach()
    if(help_TARGET)
        string(MAKE_C_IDENTIFIER "${name}_help" identifier)
        string(REGEX REPLACE "[\\\"?]" "\\\\\\0" literal "${text}")
        string(REPLACE "\n" "\\n\"\n    \"" literal "${literal}")
        qmp_write_if_changed("${help_folder}/help/${name}.h"
            "static const char ${identifier}[] =\n    \"${literal}\";\n")
        target_include_directories(${help_TARGET} PRIVATE "${help_folder}")
    endif()
    qmp_help_to_roff(${name} "${text}" page)
    qmp_install_page(${name} "${page}")
    set(page "${page}" PARENT_SCOPE)
endfunction()

qmp_add_help(qmp-run TARGET qmp-run FILES src/tools/run/help.txt)
qmp_add_help(qmp-info TARGET qmp_info_tool FILES src/tools/info/help.txt)

execute_process(COMMAND sh "${PROJECT_BINARY_DIR}/qmp-config" --help
    OUTPUT_VARIABLE config_help COMMAND_ERROR_IS_FATAL ANY)
qmp_help_to_roff(qmp-config "${config_help}" page)
qmp_install_page(qmp-config "${page}")

if(QMP_PERF)
    qmp_add_help(qmp-perf-compare FILES perf/compare/help.txt)
    qmp_add_help(qmp-perf TARGET bench_tests FILES perf/help/qmp-perf.txt perf/help/common.txt)
    qmp_install_page(qmp-perf-memcpy "${page}")
    if(TARGET qmp-perf-mpi)
        qmp_install_page(qmp-perf-mpi "${page}" COMPONENT needs_mpi)
    endif()
    foreach(name qmp_ib_lat qmp_ib_bw)
        if(TARGET ${name})
            qmp_add_help(${name} TARGET ${name}
                FILES perf/help/${name}.txt perf/help/bare.txt perf/help/common.txt)
        endif()
    endforeach()
endif()
