# shellcheck shell=bash
# What the test scripts share. CTest gives them BIN, the folder of the built programs, and SOURCE.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
PATH=$BIN:$PATH
output=
hidden_errors=/dev/null # the file with the standard error that $output lacks

# shellcheck disable=SC2034 # for the scripts that source this
open_mpirun=(mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none)

# choose_launcher MPI: sets $launcher to MPICH's if the name has "mpich" in it, and else Open MPI's.
# shellcheck disable=SC2034 # as above
choose_launcher() {
    launcher=("${open_mpirun[@]}" --mca btl "self,vader")
    [[ $1 != *mpich* ]] || launcher=(mpiexec.mpich -hosts localhost -env UCX_TLS "self,sm")
}

fail() {
    printf 'FAILED at line %s: %s\n--- output:\n%s\n' "${BASH_LINENO[-2]}" "$1" "$(tail -c 4000 <<<"$output")"
    [[ ! -s $hidden_errors ]] || printf -- '--- standard error:\n%s\n' "$(tail -c 4000 "$hidden_errors")"
    # What ran beside the script would hold its devices, and disturb the next tests.
    { jobs -p && cat "$scratch"/*/pid.*; } 2>/dev/null | xargs -r kill -KILL 2>/dev/null || true
    exit 1
}

# Without this, set -e would end the script in silence. A subshell leaves the report to its parent.
on_error() {
    ((BASH_SUBSHELL > 0)) || fail "status $1 from: $2"
}
set -E
trap 'on_error $? "$BASH_COMMAND"' ERR

# Where every test is meant to run, as in CI, what is missing is a failure.
skip() {
    [[ -z ${TEST_MUST_RUN:-} ]] || fail "cannot run: $1"
    echo "SKIPPED: $1"
    exit 77
}

need_program() {
    command -v "$1" >/dev/null || skip "$1 is not installed"
}

need_root() {
    [[ $EUID == 0 ]] || skip "it needs root"
}

# expect STATUS COMMAND...: runs the command, and keeps both its streams in $output.
expect() {
    local wanted=$1 status=0
    shift
    output=$(timeout --foreground -k 5 "${TEST_SECONDS:-120}" "$@" 2>&1) || status=$?
    [[ $status == "$wanted" ]] || fail "status $status, not $wanted, from: $*"
}

# report STATUS COMMAND...: the same for a command that prints JSON, of which only that is kept.
report() {
    need_program jq
    local hidden_errors=$scratch/errors
    # shellcheck disable=SC2016 # the inner shell expands it
    expect "$1" sh -c 'exec "$@" 2>"$0"' "$hidden_errors" "${@:2}"
}

holds() {
    jq -e "$1" <<<"$output" >/dev/null || fail "this does not hold: $1"
}

says() {
    grep -Eq -- "$1" <<<"$output" || fail "the output lacks /$1/"
}

says_times() {
    local count
    count=$(grep -Ec -- "$2" <<<"$output" || true)
    [[ $count == "$1" ]] || fail "the output has /$2/ $count times, not $1"
}

await_file() {
    for _ in $(seq 600); do
        [[ ! -s $1 ]] || return 0
        sleep 0.05
    done
    fail "$1 never appeared"
}

is_running() {
    local state=Z
    { read -r _ _ state _ <"/proc/$1/stat"; } 2>/dev/null || true
    [[ ${state:-Z} != Z ]]
}

await_end_of() {
    for _ in $(seq 600); do
        is_running "$1" || return 0
        sleep 0.05
    done
    fail "process $1 is still there"
}
