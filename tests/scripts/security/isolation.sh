#!/bin/bash
# Another user of the host, beside a job of the test's own.
# shellcheck disable=SC2016 # the inner shells expand these
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=tests/scripts/lib/cleanup_check.sh
source "$(dirname "$0")/../lib/cleanup_check.sh"
need_root
export ASAN_OPTIONS=detect_leaks=0
as_owner=(setpriv --reuid 65534 --regid 65534 --clear-groups)
as_other=(setpriv --reuid 65533 --regid 65534 --clear-groups)

# Those users may not be able to enter the build folder.
cp "$BIN"/{qmp-run,faults,scenario} "$scratch"
chmod -R a+rX "$scratch"
cd "$scratch"
umask 0
begin_job owned "${as_owner[@]}" ./qmp-run -n 2 ./faults endure
pid=$(<owned/pid.0)

# Its receive FIFOs and its arena are for their owner alone, and go with the last process that has them.
output=$(awk -v pid="$pid" '$5 == pid { print $2, $3, $8 }' /proc/sysvipc/shm)
says_times 2 .
says_times 2 '^[0-9]+ 1600 65534$'
mapfile -t ids < <(cut -d' ' -f1 <<<"$output")
for id in "${ids[@]}"; do
    TEST_ID=$id expect 0 "${as_owner[@]}" ./scenario attach
    says '^attached$'
    TEST_ID=$id expect 0 "${as_other[@]}" ./scenario attach
    says 'Permission denied'
done
expect 1 "${as_other[@]}" head -c 0 "/proc/$pid/mem"

# Nothing that it shares has a name, and neither it nor its launcher listens on a socket.
output=$(awk '$2 ~ /s$/ && $6 != "/SYSV00000000"' "/proc/$pid/maps")
says_times 0 .
output=$(ss -lnp -A all)
says_times 0 "pid=($pid|${launcher_of[owned]}),"
end_job owned
output=$(awk -v pid="$pid" '$5 == pid' /proc/sysvipc/shm)
says_times 0 .

# Even as a rank of the job, another user shares no memory with it.
QMP_TRANSPORT=shm expect 1 ./qmp-run -n 2 sh -c 'exec setpriv --reuid $((65533 + PMI_RANK)) --regid 65534 --clear-groups ./scenario hello'
says 'not by shm: the ranks belong to different users'
