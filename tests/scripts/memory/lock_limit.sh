#!/bin/bash
# Verbs jobs of a user without privilege, under the usual limits on locked memory. The strict
# layer charges queues to the limit too.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

# That user may not be able to enter the build folder.
cp "$BIN"/{qmp-run,strict_suite,scenario,registrations} "$scratch"
chmod -R a+rX "$scratch"
cd "$scratch"
as_user=()
[[ $EUID != 0 ]] || as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups)

# limited STATUS SOFT:HARD QMP_RUN_ARGUMENTS...
limited() {
    expect "$1" prlimit --memlock="$2" "${as_user[@]}" ./qmp-run "${@:3}"
}

limited 1 65536:65536 -n 2 ./scenario hello
says 'needs at least [0-9]+ KiB of locked memory .* limit is 64 KiB.*ulimit -l unlimited'

# What it says that it needs is enough.
needed=$(($(grep -oEm1 'at least [0-9]+' <<<"$output" | cut -d' ' -f3) * 1024))
limited 0 "$needed:$needed" -n 2 ./strict_suite halo_declared_once random_traffic broadcasts
says_times 1 'warning'

# The soft limit is raised to the hard one.
limited 0 65536:8388608 -n 4 ./strict_suite halo_declared_once halo_declared_every_time long_messages random_traffic
says_times 1 'warning'
says 'warning: the memory-lock limit is only 8192 KiB.*ulimit -l unlimited'
limited 0 8388608:8388608 -n 2 ./strict_suite long_messages
says_times 1 'warning'

limited 0 6291456:6291456 -n 2 ./registrations the_cache_stays_within_its_limits_and_makes_room_for_what_is_new

# A job on one host needs no adapter, and hears nothing of its limits.
QMP_TRANSPORT=auto limited 0 65536:65536 -n 2 ./scenario hello
says_times 0 'warning'
says_times 2 'by shm'
