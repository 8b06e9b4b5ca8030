# usage: cmake -DNM=PROGRAM -DOBJECT=FILE -P CheckExports.cmake
# Fails unless the object exports the API and nothing else. A stray name would show only at a site,
# as a clash with an application's own.
cmake_minimum_required(VERSION 3.20)

execute_process(COMMAND "${NM}" --extern-only --defined-only --portability "${OBJECT}"
    OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE " [^\n]*\n" ";" names "${table}")

# Names with two underscores are the compiler's, whose sanitizers share some between objects.
set(strays ${names})
list(FILTER strays EXCLUDE REGEX "^(P?QMP_|__)")
list(LENGTH strays count)
if(count GREATER 0)
    list(SUBLIST strays 0 5 examples)
    list(JOIN examples ", " examples)
    set(problem "exports ${count} of the library's internal names, such as ${examples}")
elseif(NOT "PQMP_init_msg_passing" IN_LIST names)
    set(problem "does not export the API")
else()
    return()
endif()
message(FATAL_ERROR "${OBJECT} ${problem}. Most likely the compiler's wrapper puts an option such "
    "as -flto, -fcommon or -fwhole-program after ours, or CMAKE_OBJCOPY is of another toolchain.")
