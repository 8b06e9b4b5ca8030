#!/bin/bash
# usage: exhaustion.sh once|on...
# Each request for a resource fails in turn: only that one, or all from it on. The job then either
# makes do and is right, or says what it lacks, and ends.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
export ASAN_OPTIONS=detect_leaks=0
host=$(uname -n)

judge() {
    local status=0
    output=$(timeout -k 1 10 "$@" 2>&1) || status=$?
    says_times 0 FAILED
    ((status <= 1)) || fail "status $status from: $*"
    ((status == 1)) || return 0
    says "^QMP m[0-9],n[0-9]@$host error: .*(ut of memory|Cannot allocate memory|Too many open files|temporarily unavailable)"
    says '^error function'
    endings=$((endings + 1))
}

for manner; do
    endings=0
    [[ $manner == once ]] || export TEST_FAIL_ON=1
    for ((number = 0; ; number++)); do
        judge env TEST_FAIL_AT=$number qmp-run -n 2 exhaustion
        grep -q '^failing' <<<"$output" || break
    done
    echo "$manner: $number requests have failed in turn, and $endings have ended the job"
    ((endings >= 20)) || fail "too few failures were injected"
done

# The real thing: shared memory needs no descriptor, so the one that loads libraries is enough.
[[ ${QMP_TRANSPORT:-} == shm ]] || exit 0
for spare in 1 2 3 4 5; do
    # shellcheck disable=SC2016 # the ranks expand it
    expect 0 qmp-run -n 2 bash -c 'exec 3>&$PMI_FD {PMI_FD}>&-; PMI_FD=3 exec prlimit --nofile=$((4 + $0)) exhaustion' $spare
done
