# How everything in this project is compiled.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

add_compile_definitions(_GNU_SOURCE)
add_compile_options(
    -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
    -Wno-missing-field-initializers $<$<BOOL:${QMP_WERROR}>:-Werror>)

# A project that includes ours and names no type of build still wants a fast library.
if(NOT CMAKE_BUILD_TYPE)
    add_compile_options(-O2 -DNDEBUG)
endif()

# These keep the assertions, whatever the type of build.
if(QMP_SANITIZE)
    add_compile_options(-fsanitize=${QMP_SANITIZE} -fno-sanitize-recover=all -g -UNDEBUG)
    add_link_options(-fsanitize=${QMP_SANITIZE})
endif()

# A start crosses several layers, so they are optimised as one when they are joined. The objects
# keep their machine code too, for the tests that link or inspect single layers.
set(joint_optimisation "")
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 9
   AND CMAKE_BUILD_TYPE MATCHES "^Rel" AND NOT QMP_SANITIZE)
    set(joint_optimisation -flto -ffat-lto-objects)
    # A wide load of fields that were just stored one by one waits for all earlier stores, and those
    # to shared memory are slow.
    list(APPEND joint_optimisation -fno-tree-slp-vectorize)
endif()

# One layer of the library. Its headers are found from src/, and its symbols stay inside.
function(qmp_add_layer name)
    add_library(qmp_${name} OBJECT ${ARGN})
    set_target_properties(qmp_${name} PROPERTIES
        POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden INTERPROCEDURAL_OPTIMIZATION OFF)
    target_include_directories(qmp_${name} PUBLIC
        "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/include" "${PROJECT_BINARY_DIR}/include")
    # Arm orders memory weakly, so every atomic access has to name the ordering that it relies on.
    target_compile_options(qmp_${name} PRIVATE ${joint_optimisation}
        $<$<C_COMPILER_ID:Clang>:-Werror=atomic-implicit-seq-cst>)
    set_property(GLOBAL APPEND PROPERTY QMP_LAYERS ${name})
endfunction()
