#!/bin/bash
# usage: shared_library.sh BUILD_FOLDER
# From the source tarball, a shared library with none of the optional parts.
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"

expect 0 cpack --config "$1/CPackSourceConfig.cmake" -B packages
expect 0 tar -xvf "packages/qmp-$release.tar.gz"
says 'tests/guest/build-image$'
says_times 0 '/\.git(/|$)|CMakeCache'

build_qmp "$scratch/qmp-$release" -DBUILD_SHARED_LIBS=ON -DQMP_{VERBS,PMIX,UCX,CUDA,HWLOC}=OFF
[[ ! -e $prefix/lib/libqmp.a ]] || fail "there is an archive too"
expect 0 readelf -W --dynamic --dyn-syms "$prefix/lib/libqmp.so"
says 'soname: \[libqmp\.so\.2\]'
says 'WEAK .* QMP_start@@QMP_2\.5$'
says 'GLOBAL .* PQMP_start@@QMP_2\.5$'
says 'WEAK .* QMP_get_resources@@QMP_2\.5\.3_HOSTS$'
expect 0 qmp-run -n 2 "$prefix/bin/qmp-info"
says 'without +verbs rdmacm ucx cuda hwloc pmix mpi$'
says 'layout is unknown: this QMP was built without hwloc'
expect 0 qmp-run -n 2 "$prefix/bin/qmp-halo"
export LD_LIBRARY_PATH=$prefix/lib
try_all_clients
QMP_TRANSPORT=verbs expect 1 ./client
says 'this build of QMP does not include it'
