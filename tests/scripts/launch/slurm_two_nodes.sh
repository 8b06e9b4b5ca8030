#!/bin/bash
# srun, against a slurmd on each of two hosts. All its processes end with the script.
if [[ $EUID == 0 && $$ != 1 ]]; then
    exec unshare --pid --fork --kill-child --mount-proc "$0"
fi
# shellcheck source=tests/scripts/lib/ethernet_hosts.sh
source "$(dirname "$0")/../lib/ethernet_hosts.sh"
PATH=$PATH:/usr/sbin
need_program slurmctld

printf '%s\n' '127.0.0.1 localhost' '198.18.0.1 A' '198.18.0.2 B' >"$scratch/hosts"
mount --bind "$scratch/hosts" /etc/hosts
export SLURM_CONF=$scratch/slurm.conf TEST_PMIX_STORE=$scratch/store
printf '%s\n' ClusterName=test SlurmctldHost=A AuthType=auth/none CredType=cred/none \
    ProctrackType=proctrack/pgid StateSaveLocation="$scratch" {SlurmdSpoolDir,TmpFS}="$scratch/%n.d" \
    SlurmctldPidFile="$scratch/c.pid" SlurmdPidFile="$scratch/%n.pid" NodeName={A,B} \
    'PartitionName=all Nodes=ALL Default=YES' >"$SLURM_CONF"
echo CgroupPlugin=cgroup/v1 >"$scratch/cgroup.conf"

# Before a host and a command.
# shellcheck disable=SC2016 # the inner shell expands it
as_host=(sh -c 'exec nsenter --net="$TEST_NAMESPACES/$0" unshare -u sh -c "hostname $0; exec \"\$@\"" sh "$@"')
"${as_host[@]}" A slurmctld -D 2>"$scratch/c.log" &
mkdir "$scratch"/{A,B}.d
start_nodes() {
    nodes=()
    for host in A B; do
        "${as_host[@]}" $host slurmd -D 2>"$scratch/$host.log" &
        nodes+=($!)
    done
    for host in A B; do
        for _ in $(seq 300); do
            ! grep -q 'started on' "$scratch/$host.log" || break
            sleep 0.1
        done
    done
}
start_nodes
for _ in $(seq 150); do
    [[ $(on A sinfo -ho '%D %t' 2>/dev/null) != '2 idle' ]] || break
    sleep 0.2
done
output=$(cat "$scratch"/?.log)
[[ $(on A sinfo -ho '%D %t') == '2 idle' ]] || fail "Slurm has not started"

# One allocation for all steps spares each the wait for the scheduler.
expect 0 "${as_host[@]}" A salloc --no-shell --overcommit -N 2
srun=("${as_host[@]}" A srun --jobid=1 --overlap --overcommit -N 2)
cases=(halo_declared_once sums_have_the_same_bits_everywhere allgather_and_alltoall)

for interface in pmix:PMIx pmi2:PMI-1; do
    mpi=--mpi=${interface%:*}
    report 0 "${srun[@]}" "$mpi" -n 5 -m block qmp-info --json
    holds ".launcher == \"${interface#*:}\""
    holds '[.ranks[] | .host, .local_rank] == ["A", 0, "A", 1, "A", 2, "B", 0, "B", 1]'
    holds '[.ranks[2].neighbours[] | .transport, .answers] == ["shm", true, "tcp", true]'
    report 0 "${srun[@]}" "$mpi" -n 5 -m cyclic qmp-info --json
    holds '[.ranks[] | .host, .local_rank] == ["A", 0, "B", 0, "A", 1, "B", 1, "A", 2]'
    holds '[.ranks[4].neighbours[] | .transport, .answers] == ["tcp", true, "shm", true]'
    for distribution in block cyclic; do
        expect 0 "${srun[@]}" "$mpi" -n 4 -m $distribution suite "${cases[@]}"
    done
    # Slurm reports the signal with which it has ended the other ranks.
    expect 0 sh -c '! "$@"' sh "${srun[@]}" "$mpi" -n 3 scenario abort_with_42
    says 'm2,n3@B error: abort with code 42'
    expect 1 pgrep -x --runstates D,R,S scenario
done

# large_job STATUS DISTRIBUTION [NAME=VALUE...]: it takes itself for one of over 512 ranks.
large_job() {
    expect "$1" "${srun[@]}" --mpi=pmix -n 4 -m "$2" env "${@:3}" scenario_as_large_job hello
    (($1)) || says_times 4 'reaches . by'
}
many_nodes=SLURM_STEP_NUM_NODES=1000

try_large_jobs() {
    # On two nodes, Slurm's fences wait for the other node only if they collect, or go round a ring.
    large_job 0 block
    says 'that have not: 0$'
    large_job 0 cyclic $many_nodes
    says 'that have collected: 0;'
    for distribution in block cyclic; do
        SLURM_PMIX_FENCE=ring large_job 0 $distribution $many_nodes
        says 'that have collected: 0;'
    done
}
try_large_jobs

export SLURM_PMIX_FENCE=ring
for old in TEST_PMIX_LIBRARY=3.1.5 TEST_PMIX_SERVER={3.1.7,none}; do
    large_job 0 cyclic $many_nodes "$old"
    says 'that have not: 1$'
done
# Hosts with different versions follow rank 0.
# shellcheck disable=SC2016 # the ranks expand it
old_on=(sh -c '[ "$(uname -n)" != "$0" ] || export TEST_PMIX_SERVER=2.2.5; exec "$@"')
large_job 0 block $many_nodes "${old_on[@]}" A
says 'that have not: 1$'
expect 0 sh -c '! "$@"' sh "${srun[@]}" --mpi=pmix -n 4 env $many_nodes "${old_on[@]}" B scenario_as_large_job hello
says "@B error: .* older than 3.2 and that of rank 0 is not"
unset SLURM_PMIX_FENCE

kill "${nodes[@]}"
wait "${nodes[@]}" || true
export PMIX_MCA_gds=hash
start_nodes
expect 0 "${srun[@]}" --mpi=pmix -n 2 printenv PMIX_GDS_MODULE
says_times 2 '^hash$'
expect 0 "${srun[@]}" --mpi=pmix -n 4 -m cyclic suite "${cases[@]}"
try_large_jobs
