#!/bin/bash
# usage: faults.sh TRANSPORT...
# Deaths on one host, and what a job must survive. It gets a /dev/shm of its own, of 64 MiB.
if [[ $EUID == 0 && -z ${TEST_OWN_MOUNTS:-} ]]; then
    # shellcheck disable=SC2016 # the inner shell expands it
    TEST_OWN_MOUNTS=1 exec unshare --mount sh -c 'mount -t tmpfs -o size=64m shm /dev/shm && exec "$@"' sh "$0" "$@"
fi
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=tests/scripts/lib/cleanup_check.sh
source "$(dirname "$0")/../lib/cleanup_check.sh"
need_root
export TMPDIR=/dev/shm
host=$(uname -n)

for transport; do stop_a_rank "stopped_$transport" env QMP_TRANSPORT="$transport" qmp-run --no-bind -n 2; done

declare -A status_of=([kill]=137 [crash]=139 [exit]=1)
manners=(kill crash exit)
turn=0
for transport; do
    export QMP_TRANSPORT=$transport
    lost="(has lost|the link from rank . on $host to) rank 2 on $host"
    for moment in in_init at_first_contact in_a_transfer in_a_collective while_they_poll in_finalize; do
        export TEST_DEATH=${manners[turn++ % 3]}
        ends 1 passive_launcher 3 faults $moment
        says "$lost"
        says_times 2 '^rank [01] ended with 1$'
        says_times 2 '^error function on node'
    done
    turn=$((turn + 1))

    begin_job orphans passive_launcher 2 faults wait_for_nothing
    kill -KILL "${launcher_of[orphans]}"
    await_job orphans 137 10
    says "rank . on $host has lost its launcher"
    says_times 2 '^error function on node'

    expect 0 qmp-run -n 2 faults fork_and_system
    TEST_SIGNALS=1 expect 0 qmp-run -n 3 suite
done
export QMP_TRANSPORT=shm

# Nobody has its address yet, so only the launcher can know.
TEST_DEATH="kill" QMP_STALL_TIME=1 QMP_STALL_FATAL=on ends 1 passive_launcher 3 faults before_init
says 'no progress for 1 s in QMP_init_msg_passing.*has died'

# qmp-run gives the cause and its status, and leaves the others time for their error functions.
for TEST_DEATH in "${manners[@]}"; do
    for moment in before_init in_init in_a_transfer; do
        ends "${status_of[$TEST_DEATH]}" qmp-run -n 2 faults $moment
        says "^qmp-run on $host: rank 1 (was ended by signal|has exited)"
        [[ $moment != in_a_transfer ]] || says '^error function on node 0: a peer or the link to it is dead'
    done
done

# A script between qmp-run and the rank keeps the kernel from ending it, and its output is gone.
begin_job wrapped qmp-run -n 2 sh -c '"$@"; true' sh faults wait_for_nothing
kill -KILL "${launcher_of[wrapped]}"
await_job wrapped 137 10

expect 0 qmp-run -n 2 faults more_than_fits_in_dev_shm

for transport; do
    continue_after_a_minute "stopped_$transport"
    says 'm0,.*no progress for 40 s'
done
output=$(ls -A /dev/shm)
[[ -z $output ]] || fail "files are left"
