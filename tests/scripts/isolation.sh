#!/bin/bash
# Another user of the host, beside a job of the test's own.
# shellcheck disable=SC2016 # the inner shells expand these
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/scripts/aftermath.sh
source "$(dirname "$0")/aftermath.sh"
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

output=$(find "/proc/$pid/fd" -lname '/memfd:qmp-*')
says_times 2 .
for file in $output; do
    expect 0 "${as_owner[@]}" head -c 0 "$file"
    expect 1 "${as_other[@]}" head -c 0 "$file"
    says 'Permission denied'
    [[ $(stat -Lc %a "$file") == 600 ]] || fail "$file is open to others"
done
expect 1 "${as_other[@]}" head -c 0 "/proc/$pid/mem"

# Nothing that it shares has a name, and neither it nor its launcher listens on a socket.
output=$(awk '$2 ~ /s$/ && $6 !~ /^\/memfd:/' "/proc/$pid/maps")
says_times 0 .
output=$(ss -lnp -A all)
says_times 0 "pid=($pid|${launcher_of[owned]}),"
end_job owned

# Even as a rank of the job, another user shares no memory with it.
QMP_TRANSPORT=shm expect 1 ./qmp-run -n 2 sh -c 'exec setpriv --reuid $((65533 + PMI_RANK)) --regid 65534 --clear-groups ./scenario hello'
says 'not by shm: the ranks belong to different users'
