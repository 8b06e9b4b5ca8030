#!/bin/bash
# usage: static_client.sh BUILD_FOLDER
# A program that is linked with -static runs where no library has to be loaded, and else says why.
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"
need_program mpirun.openmpi
need_program mpiexec.mpich
TEST_SECONDS=60
link=(cc -I"$SOURCE/include" -L"$1")
cause='cannot be loaded: this program is linked statically'

for kind in -static-pie -static; do
    expect 0 "${link[@]}" $kind "$clients/client.c" -o client -lqmp -lm
    runs ./client
    expect 1 "${open_mpirun[@]}" -n 2 ./client
    says "libpmix[.so0-9]+ $cause; link it without -static$"
done

QMP_TRANSPORT=tcp runs ./client
QMP_TRANSPORT=verbs,ucx,tcp runs ./client
for pair in ucx:libucp verbs:libibverbs; do
    QMP_TRANSPORT=${pair%:*} expect 1 qmp-run -n 2 ./client
    says "${pair#*:}[.so0-9]+ $cause; link it without -static"
done

mpiexec=(mpiexec.mpich -hosts localhost)
expect 0 "${mpiexec[@]}" -n 2 ./client
says_times 2 'counted 2$'
expect 1 "${mpiexec[@]}" -pmi-port -n 2 ./client
says "linked statically cannot look up a host's name"
# shellcheck disable=SC2016 # the ranks expand it
expect 0 "${mpiexec[@]}" -pmi-port -n 2 sh -c 'PMI_PORT=127.0.0.1:${PMI_PORT##*:} exec ./client'
says_times 2 'counted 2$'

expect 0 "${link[@]}" -static "$clients/hardware.c" -o hardware -lqmp -lm
QMP_VERBOSE=1 expect 0 ./hardware
says "libhwloc[.so0-9]+ $cause"
says '^QMP .*: [1-9][0-9]* cores, and no device memory$'
[[ -z $TEST_WITH_CUDA ]] || says "libcuda[.so0-9]+ $cause"
