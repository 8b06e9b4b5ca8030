# Sites' recipes and the applications' own builds pass the options of QMP 2.5's CMake files. Each
# has its effect here, or a message says why not. This sets the defaults of two options of ours.
set(tests_by_default ${is_top_level})
foreach(option QMP_TESTING BUILD_TESTING)
    if(DEFINED ${option} AND NOT ${option})
        set(tests_by_default OFF)
    endif()
endforeach()

set(sanitizers_by_default "")
if(QMP_ENABLE_SANITIZERS)
    set(sanitizers_by_default address,undefined)
endif()

function(qmp_answer_option option severity answer)
    if(${option})
        message(${severity} "${option} is on, but ${answer}.")
    endif()
endfunction()

qmp_answer_option(QMP_PROFILING STATUS "the PQMP_ names are always built")
qmp_answer_option(QMP_TIMING STATUS "timing is always built; QMP_profcontrol(1) starts it")
qmp_answer_option(QMP_BUILD_DOCS STATUS "the manual is always installed")
qmp_answer_option(QMP_EXTRA_DEBUG WARNING
    "it has no effect. Use -DCMAKE_BUILD_TYPE=Debug, and run with QMP_VERBOSE=4")
qmp_answer_option(QMP_USE_DMALLOC WARNING "it has no effect. Use -DQMP_SANITIZE=address")
qmp_answer_option(QMP_BGQ FATAL_ERROR "this QMP does not run on Blue Gene")
qmp_answer_option(QMP_BGSPI FATAL_ERROR "this QMP does not run on Blue Gene")
