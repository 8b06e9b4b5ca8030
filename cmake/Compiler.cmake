# How everything in this project is compiled.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

add_compile_definitions(_GNU_SOURCE)
add_compile_options(
    -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
    -Wno-missing-field-initializers $<$<BOOL:${QMP_WERROR}>:-Werror>)

# A project that includes ours and names no type of build still wants a fast library. Packagers
# name the type None, and bring their own optimisation.
set(default_optimisation "")
if(NOT CMAKE_BUILD_TYPE)
    set(default_optimisation -O2)
endif()
add_compile_options(${default_optimisation})
add_compile_definitions($<$<OR:$<CONFIG:>,$<CONFIG:None>>:NDEBUG>)

# The compiler may be a wrapper with options of its own, so we ask it what the flags come to.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
separate_arguments(flags UNIX_COMMAND
    "${CMAKE_C_COMPILER_ARG1} ${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${build_type}}")
execute_process(
    COMMAND "${CMAKE_C_COMPILER}" ${flags} ${default_optimisation} -v -E -dM -x c /dev/null
    WORKING_DIRECTORY "${PROJECT_BINARY_DIR}"
    OUTPUT_VARIABLE compiler_macros ERROR_VARIABLE compiler_report)

# Fast math would lose NaNs and change the bits of sums. In a link, it adds code that makes the
# whole process flush denormals. -Ofast allows data races too, and only a later -O undoes it.
set(strict_math -fno-fast-math)
if("${compiler_report} ${CMAKE_SHARED_LINKER_FLAGS} ${CMAKE_EXE_LINKER_FLAGS}" MATCHES "-Ofast")
    list(PREPEND strict_math -O3)
endif()
add_compile_options(${strict_math})
if(CMAKE_C_COMPILER_ID MATCHES "Clang" AND compiler_macros MATCHES "__FAST_MATH__")
    # It warns of the override, under one of two names.
    add_compile_options(-Wno-unknown-warning-option -Wno-overriding-t-option -Wno-overriding-option)
endif()
add_link_options(${strict_math} -fno-unsafe-math-optimizations)

# These keep the assertions, whatever the type of build.
if(QMP_SANITIZE)
    add_compile_options(-fsanitize=${QMP_SANITIZE} -fno-sanitize-recover=all -g -UNDEBUG)
    add_link_options(-fsanitize=${QMP_SANITIZE})
endif()

# Link-time optimisation happens where the layers are joined, or not at all, whatever the flags say.
# Names cannot be made local in a compiler's intermediate code, and no other compiler can read it.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
add_compile_options(-fno-lto)
add_link_options(-fno-lto)
include(cmake/JointOptimisation.cmake)

# One layer of the library. Its headers are found from src/, and its symbols stay inside.
function(qmp_add_layer name)
    add_library(qmp_${name} OBJECT ${ARGN})
    set_target_properties(qmp_${name} PROPERTIES
        POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
    # A common symbol cannot be made local.
    target_compile_options(qmp_${name} PRIVATE -fno-common ${joint_optimisation})
    target_include_directories(qmp_${name} PUBLIC
        "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/include" "${PROJECT_BINARY_DIR}/include")
    # Arm orders memory weakly, so every atomic access has to name the ordering that it relies on.
    target_compile_options(qmp_${name} PRIVATE
        $<$<C_COMPILER_ID:Clang>:-Werror=atomic-implicit-seq-cst>)
    set_property(GLOBAL APPEND PROPERTY QMP_LAYERS ${name})
endfunction()
