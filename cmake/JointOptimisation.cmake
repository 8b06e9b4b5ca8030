# A start crosses several layers, so GCC optimises them as one when they are joined. This sets
#
#   joint_optimisation  the options that compile a layer for it, or nothing if there is none;
#   partial_link        the command that joins the layers into one object of machine code.
set(joint_optimisation "")
set(partial_link "${CMAKE_LINKER}" -r)

if(NOT CMAKE_C_COMPILER_ID STREQUAL "GNU" OR CMAKE_C_COMPILER_VERSION VERSION_LESS 9
   OR QMP_SANITIZE)
    return()
endif()

# A wrapper, such as mpicc, adds libraries to every link. They cannot be part of the joined object.
# So the GCC behind it joins the layers, with the options that it gets from the wrapper.
if(NOT compiler_report MATCHES "\nCOLLECT_GCC=([^\n]+)\n.*\nCOLLECT_GCC_OPTIONS=([^\n]+)")
    message(FATAL_ERROR
        "${CMAKE_C_COMPILER} -v does not say which GCC it runs:\n${compiler_report}")
endif()
set(gcc "${CMAKE_MATCH_1}")
string(REPLACE "'-B' '" "'-B" code_options "${CMAKE_MATCH_2}") # a folder of tools, as one word
separate_arguments(code_options UNIX_COMMAND "${code_options}")
if(NOT compiler_macros MATCHES "#define __OPTIMIZE__ ")
    return()
endif()

# Machine code is generated in this link, so it takes the options for that. Those for the linker
# are meant for whole programs, and only GNU ld is sure to run GCC's plugin.
list(FILTER code_options INCLUDE REGEX "^-([BfgmO]|pg?$)")
list(FILTER code_options EXCLUDE REGEX "^-f(no-)?(lto|use-ld|use-linker-plugin)")
set(partial_link "${gcc}" -r -nostdlib ${code_options} ${strict_math}
    -fPIC -flto -flto-partition=one -flinker-output=nolto-rel)

# The objects keep their machine code too, for the programs that link or inspect single layers.
set(joint_optimisation -flto -ffat-lto-objects)
# A wide load of fields that were just stored one by one waits for all earlier stores, and those to
# shared memory are slow.
list(APPEND joint_optimisation -fno-tree-slp-vectorize)
