#!/bin/bash
# usage: generate.sh PROGRAM JOBS|SECONDSs [LONGEST_MESSAGE]
# Random programs, in jobs whose ranks, hosts and settings follow from their seed. A count gives that many
# short jobs, and a time as many as fit. TEST_SEED is the first seed, and TEST_WRAPPER goes before the program.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
program=$1 amount=$2 longest=${3:-1048576}

rank_counts=(2 3 4 2 5 2 3 8 2 1 6 2 7)
variations=("" QMP_CHECKSUM=on QMP_WORKERS=1 QMP_EAGER_LIMIT=0 QMP_CHECK=on "" QMP_STATISTICS=on
    "QMP_EAGER_LIMIT=64k QMP_CHECKSUM=on" "QMP_WORKERS=2 QMP_WORKER_WAKEUP=poll")
# Every second job poses as several hosts, unless it has no network. With shared memory too, all do.
host_rank_counts=(6 3 9 4 13 5 8 20 7 2 11)
first=${TEST_SEED:-0} programs=0
per_job=${TEST_PROGRAMS:-10}
[[ $amount != *s ]] || per_job=5s

has_more() {
    if [[ $amount == *s ]]; then ((SECONDS < ${amount%s})); else (($1 < amount)); fi
}

for ((job = 0; ; job++)); do
    has_more $job || break
    seed=$((first + job))
    ranks=${rank_counts[seed % ${#rank_counts[@]}]} hosts=()
    if [[ ${QMP_TRANSPORT:-} == shm,* ]]; then
        ranks=${host_rank_counts[seed % ${#host_rank_counts[@]}]} hosts=("TEST_HOSTS=drawn:$seed")
    elif [[ ${QMP_TRANSPORT:-shm} != shm ]] && ((seed % 2)); then
        hosts=("TEST_HOSTS=drawn:$seed")
    fi
    # shellcheck disable=SC2206 # a variation is several words
    command=(env TEST_SEED=$seed "${hosts[@]}" ${variations[seed % ${#variations[@]}]}
        qmp-run -n "$ranks" ${TEST_WRAPPER:-} "$program" $((seed * 1000000)) "$per_job" "$longest")
    TEST_SECONDS=300 expect 0 "${command[@]}"
    says '^[0-9]+ programs were right$'
    programs=$((programs + $(sed -n 's/ programs were right$//p' <<<"$output")))
done
echo "$programs programs in $job jobs were right, in $SECONDS seconds"
