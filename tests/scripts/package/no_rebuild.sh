#!/bin/bash
# usage: no_rebuild.sh PREFIX openmpi|mpich
# A program that was linked with another libqmp.so, whose symbols have no versions, runs on ours.
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"
prefix=$1
choose_launcher "$2"
TEST_SECONDS=60

mkdir other
expect 0 cc -shared -fPIC -I"$prefix/include" "$clients/other_qmp.c" -Wl,-soname,libqmp.so \
    -o other/libqmp.so
link=("mpicc.$2" -I"$prefix/include" "$clients/client.c" -Lother -lqmp "-Wl,-rpath,$scratch/other")
expect 0 "${link[@]}" -Wl,--enable-new-dtags -o with_runpath
expect 0 "${link[@]}" -Wl,--disable-new-dtags -o with_rpath

runs_on_ours() {
    QMP_VERBOSE=1 expect 0 "$@"
    says_times 1 '2 ranks, started through'
    says_times 2 'counted 2$'
}

runs_on_the_other() {
    expect 0 "$@"
    says_times 2 '^the other QMP has run$'
}

preload=LD_PRELOAD=$prefix/lib/libqmp.so
runs_on_the_other "${launcher[@]}" -n 2 ./with_runpath
runs_on_ours "${launcher[@]}" -n 2 env LD_LIBRARY_PATH="$prefix/lib" ./with_runpath
runs_on_ours env "$preload" "${launcher[@]}" -n 2 ./with_runpath

# An RPATH goes before LD_LIBRARY_PATH, which is why the manual leads with LD_PRELOAD.
runs_on_the_other "${launcher[@]}" -n 2 env LD_LIBRARY_PATH="$prefix/lib" ./with_rpath
runs_on_ours "${launcher[@]}" -n 2 env "$preload" ./with_rpath
