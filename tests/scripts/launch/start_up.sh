#!/bin/bash
# Start-up and output on one host.
# shellcheck disable=SC2016 # the ranks expand these
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
host=$(uname -n)

expect 0 scenario hello
[[ $output == "QMP m0,n1@$host: reaches 0 by self" ]] || fail "a job of one rank"
expect 0 qmp-run -n 3 scenario hello
says_times 3 'by shm$'
says_times 3 .

scenario output >"$scratch/out" 2>"$scratch/err"
output=$(<"$scratch/out")
[[ $output == "QMP m0,n0@$host: before init
QMP m0,n1@$host info: 2 facts
QMP m0,n1@$host info: always" ]] || fail "standard output"
[[ $(<"$scratch/err") == "QMP m0,n1@$host error: a worry" ]] || fail "standard error"
QMP_VERBOSE=2 expect 0 scenario output
says 'info: early and verbose$'
says 'info: verbose$'

SLURM_STEP_NUM_TASKS=4 expect 1 scenario hello
says 'SLURM_STEP_NUM_TASKS says that this is one of 4 tasks.*srun --mpi='
SLURM_NTASKS=4 expect 0 scenario hello
PALS_RANKID=1 expect 1 scenario hello
says 'PALS_RANKID says that this is one of several tasks.*qmp-run -n 1'
PALS_RANKID=1 expect 0 qmp-run -n 1 scenario hello
PMIX_NAMESPACE=x PMIX_RANK=1 TMPDIR=$scratch ASAN_OPTIONS=detect_leaks=0 expect 1 scenario hello
says 'cannot join the job through PMIx: |built with PMIx, which this one was not'

QMP_TRANSPORT=$' SHM\r' expect 0 qmp-run -n 2 scenario hello
QMP_TRANSPORT=udp expect 1 qmp-run -n 2 scenario hello
says 'QMP_TRANSPORT is "udp", but it takes shm, verbs, ucx or tcp'
QMP_TRANSPORT=verbs QMP_VERBS_DEVICE=no_such_device expect 1 qmp-run -n 2 scenario hello
says 'QMP_TRANSPORT is verbs, but '

# Ranks that share a core take turns, unless they are told not to.
one_cpu=$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)
expect 0 taskset -c "$one_cpu" qmp-run -n 2 scenario count_yields
((output >= 150)) || fail "too few yields"
QMP_YIELD=off expect 0 taskset -c "$one_cpu" qmp-run -n 2 scenario count_yields
says '^0$'

# A rank that polls gives way to other ranks, but not to its own threads.
expect 0 taskset -c "$one_cpu" qmp-run -n 2 scenario count_yields_of_polls
says_times 2 '^[0-9]{2,}$'
TEST_THREADS=1 expect 0 taskset -c "$one_cpu" scenario count_yields_of_polls
says '^[0-9]$'

# Shared memory is in no file.
TEST_TRANSPORT=shm expect 0 qmp-run -n 2 bash -c 'ulimit -f 16; exec suite halo_declared_once'
