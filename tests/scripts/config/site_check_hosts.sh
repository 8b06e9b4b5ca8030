#!/bin/bash
# qmp-info between hosts, over sound and bad links: on Ethernet, and on two rails of the fabric model.
# shellcheck disable=SC2016 # the ranks expand these
# shellcheck source=tests/scripts/lib/ethernet_hosts.sh
source "$(dirname "$0")/../lib/ethernet_hosts.sh"
need_program jq
# The ranks share cores with other tests, so their speeds mean nothing.
any_speed=(--check --json --tolerance 100000000)
bad_links='[.check.bad_links[] | [.verdict, .from.host, .from.port, .to.host, .to.port]] | sort'
bad_pairs='[.check.bad_links[] | [.verdict] + ([.from, .to] | map(.host + " " + .port) | sort)] | unique'

# The jobs that wait for their deadlines run beside the others.
declare -A job_of
begin() {
    timeout -k 5 120 "${@:2}" >"$scratch/$1.json" 2>"$scratch/$1.errors" &
    job_of[$1]=$!
}

await_failure_of() {
    local status=0
    wait "${job_of[$1]}" || status=$?
    output=$(cat "$scratch/$1".{json,errors})
    ((status == 1)) || fail "status $status, not 1, from the job $1"
    output=$(<"$scratch/$1.json")
}

# on_fabric HOSTS ARGUMENT...: HOSTS has a letter for each rank.
cat >"$scratch/on_fabric" <<'SCRIPT'
#!/bin/bash
export QMP_TRANSPORT=shm,verbs FABRIC_CLOCK=real
exec "$SOURCE/tests/fabric/run" qmp-run -n ${#1} unshare -u \
    bash -c 'hostname "${0:PMI_RANK:1}"; exec qmp-info-bad-cable "$@"' "$@"
SCRIPT
chmod +x "$scratch/on_fabric"

# ---- Ethernet ----

report 0 qmp-run -n 4 on_two_hosts qmp-info "${any_speed[@]}"
holds '.check | .hosts == 2 and .between_hosts.links == 4 and .within_hosts.links == 2 and .bad_links == []'
holds '.check.between_hosts.paths | [.[].intact] == [range(9) | 24] and .["long, sender first"].chunked_bytes == 6291456'

# Only the slow direction is named, whichever end measures first.
on A tc qdisc add dev eth0 root tbf rate 80mbit burst 64k latency 1s
report 1 qmp-run -n 2 on_two_hosts qmp-info "${any_speed[@]}" --min-bw 20M
holds "$bad_links"' | length == 1 and (.[0] | .[0:2] == ["slow", "A"] and .[3] == "B")'
on A tc qdisc del dev eth0 root
on B tc qdisc add dev eth0 root tbf rate 80mbit burst 64k latency 1s
report 1 qmp-run -n 2 on_two_hosts qmp-info "${any_speed[@]}" --min-bw 20M
holds "$bad_links"' | length == 1 and (.[0] | .[0:2] == ["slow", "B"] and .[3] == "A" and (.[2] | test("^tcp .*198.18.0.2")))'

# Full-sized frames from B are lost, as when the ends disagree on the MTU.
on B tc qdisc replace dev eth0 root tbf rate 1gbit burst 1000 limit 100000
begin ethernet qmp-run -n 2 on_two_hosts qmp-info "${any_speed[@]}"
begin neighbours qmp-run -n 4 on_two_hosts qmp-info --json --rows 1

# ---- Verbs ----

if [[ -n ${TEST_WITH_FABRIC:-} ]]; then
    TEST_CABLE=dead begin dead on_fabric ABC "${any_speed[@]}"
    TEST_CABLE=unplugged begin unplugged on_fabric ABC "${any_speed[@]}"
    TEST_CABLE=failing begin failing on_fabric AB "${any_speed[@]}"
    TEST_CABLE=failing QMP_WORKERS=1 begin failing_in_thread on_fabric AB "${any_speed[@]}"

    report 0 on_fabric ABC "${any_speed[@]}"
    holds '.check | .hosts == 3 and .between_hosts.links == 3 and [.notes[] | .kind, .ranks] == ["system", 3]'
    holds '.check.between_hosts.paths | [.[].intact] == [range(9) | 18] and .medium.zero_copy_eager_bytes > 0'
    holds '.check.between_hosts.paths["long, receiver first"] == {intact: 18, written_bytes: 4718592, striped_bytes: 4718592}'
    holds '.check.between_hosts.paths["long, sender first"] == {intact: 18, read_bytes: 4718592, striped_bytes: 4718592}'
    holds '.check.between_hosts.paths["short blocks"] == {intact: 18, chunked_bytes: 2359296}'

    # However the ranks are dealt out, a port that no link has used would get a warning.
    for hosts in AABBCC ABCABC AAAAAB ABBBAC; do
        report 0 on_fabric $hosts "${any_speed[@]}"
        holds '.check | [.notes[].kind] == ["system"] and .between_hosts.paths.short.intact == 6 * .between_hosts.links'
    done
    QMP_STRIPE_MIN=1G report 1 on_fabric AB "${any_speed[@]}"
    holds '.check.notes[0] | .ranks == 2 and (.text | test("sent nothing .* port model1:1"))'

    TEST_CABLE=corrupt report 1 on_fabric ABC "${any_speed[@]}"
    holds "$bad_links"' == [["A", "C"][] | ["corrupt", "B", "verbs model1:1", ., "verbs model1:1"]]'
    holds '.problem == "the check has found bad links: 2 corrupt"'
    TEST_CABLE=slow report 1 on_fabric AB --check --json --tolerance 400
    holds "$bad_links"' | any(. == ["slow", "B", "verbs model1:1", "A", "verbs model1:1"])'

    await_failure_of dead
    holds "$bad_pairs"' == [["dead", "A verbs model1:1", "B verbs model1:1"], ["dead", "B verbs model1:1", "C verbs model1:1"]]'
    holds '.check.between_hosts.paths["short blocks"].intact == 6 and .check.seconds < 60'
    # Init may find it, and go on without.
    await_failure_of unplugged
    holds '[.check | (.notes[] | select(.kind == "warning")), .bad_links[] | tostring] | any(test("model1:1"))'
    for name in failing failing_in_thread; do
        await_failure_of $name
        holds "$bad_pairs"' == [["dead", "A verbs model1:1", "B verbs model1:1"]]'
        holds '.check.notes | any(.kind == "error" and .host == "B" and (.text | test("model1:1. has failed")))'
    done
fi

await_failure_of ethernet
holds "$bad_pairs"' | length == 1 and (.[0] | .[0] == "dead" and (.[1] | test("^A tcp")) and (.[2] | test("^B tcp")))'
await_failure_of neighbours
holds '[.ranks[].rank] == [0, 1] and (.problem | test("neighbours do not answer, on 2 of"))'
