#!/bin/bash
# usage: installed.sh BUILD_FOLDER
# From an installation that has been moved: QMP beside both MPIs and the baseline, as it is published.
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"
need_program python3
need_program mpicc.openmpi
need_program mpicc.mpich
(($(nproc) >= 2)) || skip "the baseline needs two hardware threads"

install_and_move "$1"
for mpi in openmpi mpich; do
    expect 0 cmake -S "$SOURCE" -B $mpi -DMPI_C_COMPILER="$(command -v mpicc.$mpi)" -DCMAKE_BUILD_TYPE=Debug \
        -DQMP_WERROR=ON -DQMP_{TESTS,VERBS,UCX,CUDA,HWLOC,PMIX}=OFF
    expect 0 cmake --build $mpi --target qmp-perf-mpi
    expect 0 cmake --install $mpi --component needs_mpi --prefix "$prefix/$mpi"
done

expect 0 "$prefix/bin/qmp-perf-compare" --launcher "$prefix/bin/qmp-run -n 2" --baseline --rounds 1 \
    --mpi "$prefix/openmpi/bin/qmp-perf-mpi" --mpi-launcher "${open_mpirun[*]} --mca btl self,vader -n 2" \
    --mpi "$prefix/mpich/bin/qmp-perf-mpi" --mpi-launcher 'mpiexec.mpich -hosts localhost -env UCX_TLS self,sm -n 2' \
    -- --reference halo-4k -D 1ms
says "^\[1/1\] $prefix/bin/qmp-perf-memcpy "
says '^ +case +QMP +Open MPI.* MPICH.* memcpy +speed-up +QMP / memcpy$'
# On a busy machine a ratio may round to zero, but no time does.
says '^ +halo-4k( +[0.]*[1-9][0-9.]*){4}( +[0-9.]+){2}$'
