#!/bin/bash
# The registration cache on QMP_TRANSPORT, and the copies that replace it.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
limits=the_cache_stays_within_its_limits_and_makes_room_for_what_is_new

QMP_REGISTRATION_CACHE=1MiB expect 0 qmp-run -n 2 registrations
says_times 0 warning

# UCX itself tries calls for which a filter would kill it.
verdict="kill"
[[ $QMP_TRANSPORT != ucx ]] || verdict=refuse
export TEST_UNREGISTERED=1
expect 0 forbid $verdict qmp-run -n 2 registrations --without $limits
says_times 1 warning
says 'm0,.* warning: messages in private memory are copied.*userfaultfd'
QMP_REGISTRATION_CACHE=0 expect 0 qmp-run -n 2 registrations a_buffer_is_registered_only_once_that_pays
says_times 0 warning
