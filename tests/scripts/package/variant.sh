#!/bin/bash
# usage: variant.sh CMAKE_OPTION...
# Builds with these options and the environment's CC, CFLAGS and LDFLAGS, and tries the result as
# its kind of library is used. TEST_MPI names the MPI, if the build or its launcher has one.
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"
for program in clang ld.lld ld.gold ${TEST_MPI:+"mpicc.$TEST_MPI"}; do need_program "$program"; done

build_qmp "$SOURCE" -DQMP_CUDA=OFF "$@"
[[ $TEST_JOINT != TRUE ]] || is_optimised_as_one "$build/qmp.o"

if [[ -e $prefix/lib/libqmp.so ]]; then
    exports_only_the_api --dynamic "$prefix/lib/libqmp.so"
    expect 0 "$package/no_rebuild.sh" "$prefix" "$TEST_MPI"
    export LD_LIBRARY_PATH=$prefix/lib
else
    exports_only_the_api "$prefix/lib/libqmp.a"
    [[ $(ar t "$prefix/lib/libqmp.a") == qmp.o ]] || fail "the archive is not one object"
fi

# The clients have compilers and flags of their own.
[[ $("$prefix/bin/qmp-config" --copts) == "${CFLAGS:-}" ]] || fail "qmp-config has other flags"
unset CC CFLAGS LDFLAGS OMPI_CC MPICH_CC
if [[ $* == *-DQMP_MPI=ON* ]]; then
    expect 0 "$package/with_mpi.sh" "$prefix" "$TEST_MPI"
else
    try_all_clients
fi

read -ra flags <<<"$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs qmp)"
expect 0 cc "$clients/arithmetic.c" -o arithmetic "${flags[@]}"
launcher=(qmp-run)
[[ $* != *-DQMP_MPI=ON* ]] || choose_launcher "$TEST_MPI"
expect 0 "${launcher[@]}" -n 2 ./arithmetic
