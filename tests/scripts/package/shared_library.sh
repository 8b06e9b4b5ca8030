#!/bin/bash
# usage: shared_library.sh BUILD_FOLDER
# The packages; and, from the source tarball, a shared library with none of the optional parts.
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"
need_program dpkg-shlibdeps

expect 0 cpack --config "$1/CPackConfig.cmake" -B packages
expect 0 dpkg-deb --contents packages/qmp_2.5.3_*.deb
for file in bin/qmp-run include/qmp.h lib/libqmp.a lib/pkgconfig/qmp.pc; do says "\./usr/$file$"; done
expect 0 cpack --config "$1/CPackSourceConfig.cmake" -B packages
expect 0 tar -xvf packages/qmp-2.5.3.tar.gz
says 'tests/guest/build-image$'
says_times 0 '/\.git/|CMakeCache'

build_qmp qmp-2.5.3 -DBUILD_SHARED_LIBS=ON -DQMP_VERBS=OFF -DQMP_PMIX=OFF -DQMP_UCX=OFF -DQMP_CUDA=OFF -DQMP_HWLOC=OFF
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
