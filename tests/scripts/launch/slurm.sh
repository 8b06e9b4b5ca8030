#!/bin/bash
# srun, against a Slurm of one node that has a network and processes of its own.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
PATH=$PATH:/usr/sbin
need_program slurmctld
need_root
if [[ ${1:-} != inside ]]; then
    unshare --net --pid --fork --kill-child --mount-proc "$0" inside
    exit
fi

ip link set lo up
ip address add 127.0.0.2/8 dev lo # else "localhost" does not resolve
export SLURM_CONF=$scratch/slurm.conf
printf '%s\n' ClusterName=test SlurmctldHost=localhost AuthType=auth/none CredType=cred/none \
    ProctrackType=proctrack/pgid {StateSaveLocation,SlurmdSpoolDir,TmpFS}="$scratch" \
    SlurmctldPidFile="$scratch/c.pid" SlurmdPidFile="$scratch/d.pid" NodeName=localhost \
    'PartitionName=all Nodes=ALL Default=YES' >"$SLURM_CONF"
echo CgroupPlugin=cgroup/v1 >"$scratch/cgroup.conf"
slurmctld -D 2>"$scratch/c.log" &
slurmd -D -N localhost 2>"$scratch/d.log" &
for _ in $(seq 60); do
    [[ $(sinfo -ho %t 2>/dev/null) != idle ]] || break
    sleep 0.5
done
output=$(cat "$scratch"/?.log)
[[ $(sinfo -ho %t) == idle ]] || fail "Slurm has not started"

for interface in pmix:PMIx pmi2:PMI-1; do
    srun=(srun --overcommit --mpi="${interface%:*}")
    QMP_VERBOSE=1 expect 0 "${srun[@]}" -n 4 suite
    says "4 ranks, started through ${interface#*:}"
    # Slurm reports the signal with which it has ended the other ranks.
    expect 0 sh -c '! "$@"' sh "${srun[@]}" -n 3 scenario abort_with_42
    says 'abort with code 42'
done
expect 1 srun --overcommit --mpi=none -n 4 scenario hello
says 'SLURM_STEP_NUM_TASKS says that this is one of 4 tasks.*srun --mpi=pmix'
says_times 0 reaches
expect 0 srun --mpi=none -n 1 scenario hello
