# Installations, packages, and the ways in which sites build the library. The tests that compile it
# again have the label "builds", and scripts/test leaves those to .ci/run.
set(package "${scripts}/package")

if(NOT BUILD_SHARED_LIBS)
    add_qmp_test(install COMMAND "${package}/install.sh" "${PROJECT_BINARY_DIR}")
    add_qmp_test(packages COMMAND "${package}/packages.sh" "${PROJECT_BINARY_DIR}" LABELS builds)
    if(with_verbs AND with_ucx AND with_hwloc AND with_pmix)
        add_qmp_test(static_client COMMAND "${package}/static_client.sh" "${PROJECT_BINARY_DIR}"
            ENVIRONMENT TEST_WITH_CUDA=$<$<BOOL:${with_cuda}>:1>)
    endif()
endif()
add_qmp_test(module COMMAND "${package}/module.sh" "${PROJECT_BINARY_DIR}")
add_qmp_test(shared_library COMMAND "${package}/shared_library.sh" "${PROJECT_BINARY_DIR}"
    LABELS builds)
foreach(script aarch64 from_git refused_builds subproject)
    add_qmp_test(${script} COMMAND "${package}/${script}.sh" LABELS builds)
endforeach()

# add_variant(NAME [JOINT] [MPI openmpi|mpich] OPTIONS for CMake... [ENVIRONMENT name=value...])
# JOINT says that the layers have to be optimised as one.
function(add_variant name)
    cmake_parse_arguments(PARSE_ARGV 1 variant JOINT MPI "OPTIONS;ENVIRONMENT")
    add_qmp_test(variant.${name} COMMAND "${package}/variant.sh" ${variant_OPTIONS} LABELS builds
        ENVIRONMENT TEST_MPI=${variant_MPI} TEST_JOINT=${variant_JOINT} ${variant_ENVIRONMENT})
endfunction()

# Each MPI meets each compiler and each kind of library, and each of those meets a kind of LTO.
set(by_packager -DCMAKE_BUILD_TYPE=None)
set(shared -DBUILD_SHARED_LIBS=ON)
set(hardening "-fstack-protector-strong -fstack-clash-protection -Wp,-D_FORTIFY_SOURCE=2")
set(retpolines "")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    set(retpolines -mindirect-branch=thunk)
endif()

add_variant(openmpi.gcc JOINT MPI openmpi
    OPTIONS -DQMP_MPI=ON -DCMAKE_C_COMPILER=mpicc.openmpi -DCMAKE_BUILD_TYPE=Release)
add_variant(openmpi.clang MPI openmpi
    OPTIONS -DQMP_MPI=ON -DCMAKE_C_COMPILER=mpicc.openmpi ${shared} ${by_packager}
    ENVIRONMENT OMPI_CC=clang "CFLAGS=-flto=thin -ffast-math" LDFLAGS=-fuse-ld=lld)
add_variant(mpich.gcc JOINT MPI mpich
    OPTIONS -DQMP_MPI=ON -DCMAKE_C_COMPILER=mpicc.mpich ${shared} ${by_packager} -DQMP_PERF=ON
    ENVIRONMENT "CFLAGS=-g -O2 -flto=auto -ffat-lto-objects -fexceptions ${hardening}"
        "LDFLAGS=-flto=auto -fuse-ld=gold -Wl,-z,relro,-z,now,--as-needed")
add_variant(mpich.clang MPI mpich
    OPTIONS -DQMP_MPI=ON -DCMAKE_C_COMPILER=mpicc.mpich -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON
    ENVIRONMENT MPICH_CC=clang)
add_variant(mpich.by_option MPI mpich
    OPTIONS -DQMP_MPI=ON -DMPI_C_COMPILER=mpicc.mpich ENVIRONMENT CC=clang CFLAGS=-flto)
add_variant(wrapper_alone MPI openmpi OPTIONS ${shared}
    ENVIRONMENT CC=mpicc.openmpi "CFLAGS=--coverage -pg")
add_variant(fast_math JOINT MPI mpich OPTIONS ${shared} ${by_packager}
    ENVIRONMENT "CFLAGS=-Ofast -funsafe-math-optimizations -ffinite-math-only")
set(unusual "-fcommon -fvisibility=default -ffunction-sections -Wl,--gc-sections -DSITE='\"a b\"'")
add_variant(launcher JOINT
    OPTIONS ${by_packager} -DQMP_PERF=ON -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON
    ENVIRONMENT "CC=env gcc" "CFLAGS=-O2 -flto=auto ${retpolines} ${unusual}")

# Such a compiler may bring its own C library, so the optional headers come from its prefix too.
set(QMP_TEST_OTHER_CC "" CACHE FILEPATH "A further C compiler, with which a test builds")
if(QMP_TEST_OTHER_CC)
    get_filename_component(other_prefix "${QMP_TEST_OTHER_CC}/../.." ABSOLUTE)
    add_variant(other_cc OPTIONS -DCMAKE_BUILD_TYPE=Release -DQMP_PERF=ON
        "-DCMAKE_PREFIX_PATH=${other_prefix}" ENVIRONMENT "CC=${QMP_TEST_OTHER_CC}")
endif()
