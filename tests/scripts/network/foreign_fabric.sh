#!/bin/bash
# A default job takes UCX for a fabric that only UCX drives, and UCX then listens on nothing.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# shellcheck source=tests/scripts/lib/cleanup_check.sh
source "$(dirname "$0")/../lib/cleanup_check.sh"
# shellcheck source=tests/scripts/lib/unauthorized_clients.sh
source "$(dirname "$0")/../lib/unauthorized_clients.sh"
[[ -n ${TEST_IN_GUEST:-} ]] || skip "it runs only in the guest of scripts/test"
unset UCX_TLS UCX_NET_DEVICES

# shellcheck disable=SC2016 # the ranks expand these
on_own_hosts=(unshare -u bash -c 'hostname "host$PMI_RANK" && exec "$@"' rank)

QMP_VERBOSE=2 begin_job by_default qmp-run -n 2 "${on_own_hosts[@]}" faults_on_foreign_fabric endure
connect_to_every_socket by_default
((sockets == 0)) || fail "UCX listens, although nobody has named its TCP"
output=$(<"$scratch/by_default/output")
says 'm0,.*rank 1 .*by ucx'
says_times 1 'warning|WARN|ERROR'
says 'm0,.* warning: this rank cannot use verbs'
end_job by_default

# A user who names its TCP gets it.
UCX_TLS=rc_verbs,ud_verbs,tcp UCX_NET_DEVICES=rxe0:1,lo begin_job named qmp-run -n 2 "${on_own_hosts[@]}" \
    faults_on_foreign_fabric endure
output=$(ss -Hlntp)
says "pid=$(<"$scratch/named/pid.0"),"
end_job named
