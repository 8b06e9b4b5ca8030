# shellcheck shell=bash
# Hosts with many ports, on the fabric model; tests/strict/networks.c lists the words for a port.
# shellcheck disable=SC2016 # the ranks expand these
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
unset QMP_TRANSPORT TEST_TRANSPORT UCX_TLS
export QMP_VERBOSE=2 QMP_STRIPE_MIN=16k TEST_NETWORKS=$scratch/networks
TEST_SECONDS=25 # less than a connection is given

# on_hosts STATUS HOSTS RANKS_ON_EACH PORTS [HOST=PORTS...]: runs $test_case, with the ranks in
# blocks, dealt round robin if $is_dealt is set, or on the hosts that $TEST_HOST_LIST lists. Host names
# are cut down to hostN in the output.
on_hosts() {
    rm -rf "$TEST_NETWORKS" && mkdir "$TEST_NETWORKS"
    expect "$1" qmp-run --no-bind -n $(($2 * $3)) bash -c '
        export TEST_HOST=$(($1 ? PMI_RANK % $2 : PMI_RANK / $3)) TEST_PORTS=$5
        read -ra listed <<<"${TEST_HOST_LIST:-}" && TEST_HOST=${listed[PMI_RANK]:-$TEST_HOST}
        for special in "${@:6}"; do
            [[ ${special%%=*} != "$TEST_HOST" ]] || TEST_PORTS=${special#*=}
        done
        read -ra cases <<<"$4"
        exec "${TEST_PROGRAM:-wireup}" "${cases[@]}"' rank "${is_dealt:-0}" "$2" "$3" "${test_case:-all_pairs_exchange}" "${@:4}"
    output=$(sed -E 's/(host[0-9]+)\.abc[-.[:alnum:]]*[[:alnum:]]/\1/g' <<<"$output")
}

# opens RANK PORT...: the numbers of the ports that this rank has opened, in order.
opens() {
    local opened
    opened=$(sed -nE "s/^QMP m$1,.* fake([0-9]+):1: (RoCE|InfiniBand), .*/\\1/p" <<<"$output" | xargs)
    [[ $opened == "${*:2}" ]] || fail "rank $1 has opened the ports \"$opened\", not \"${*:2}\""
}

# repeat COUNT WORD: so many ports, with N in the word replaced by each one's index.
repeat() {
    for ((i = 0; i < $1; i++)); do printf '%s ' "${2//N/$i}"; done
}

runs_on_verbs_alone() {
    says 'reached by verbs'
    says_times 0 'reached by tcp|warning'
}
