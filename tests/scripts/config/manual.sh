#!/bin/bash
# usage: manual.sh RELEASE API_VERSION
# Each tool's parser, its --help and its man page agree, and its --version has the common form.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
need_program groff
cd "$scratch"
release=$1 api=$2

options_in() {
    grep -oE -- '(^|[ [])--?[A-Za-z][A-Za-z0-9_-]*' | tr -d ' [' | sort -u
}

# What a parser's source could take for an option: its quoted words and letters, and its cases.
candidates_in() {
    {
        grep -oE "\"-{0,2}[A-Za-z][A-Za-z_-]+\"" "$1" | tr -d '"' | sed -E 's/^-*/--/'
        grep -oE "'[A-Za-z]'|\"-[A-Za-z]\"" "$1" | tr -d "\"'-" | sed 's/^/-/'
        grep -oE -- '--[a-z-]+( \||\))' "$1" | tr -d ' |)'
    } | sort -u || true
}

# check_tool TOOL PARSER. A word that the help lacks has to be refused by name. The wrong option
# behind it keeps a tool that takes it from doing any work.
check_tool() {
    local page=$BIN/../man/man1/$1.1 candidates
    expect 0 "$1" --help
    options_in <<<"$output" >in_help
    groff -man -Tascii -P-cbou "$page" | options_in >in_page
    expect 0 comm -23 in_help in_page
    [[ -z $output ]] || fail "the page of $1 lacks options of its help"

    candidates=$(candidates_in "$SOURCE/$2")
    grep -qx -- --help <<<"$candidates" || fail "$2 is not the parser of $1"
    for word in $(comm -23 - in_help <<<"$candidates"); do
        output=$("$1" "$word" --wrong 2>&1 || true)
        says "(no option|no such option:|unrecognized arguments:) \"?$word([;\" ]|$)"
    done
}

# check_version TOOL [LAUNCHER...]
check_version() {
    expect 0 "${@:2}" "$1" --version
    [[ $output == "$1 $release (QMP API $api)" ]] || fail "the version of $1"
}

cp "$BIN/../qmp-config" . && chmod +x qmp-config
PATH=$scratch:$PATH
check_tool qmp-config src/tools/qmp-config.in
check_tool qmp-run src/tools/run/main.c
check_tool qmp-info src/tools/info/main.c
check_tool qmp-perf perf/bench/options.c
check_version qmp-run
check_version qmp-halo qmp-run -n 2
if command -v qmp_ib_lat >/dev/null; then
    check_tool qmp_ib_lat perf/bench/options.c
    expect 0 diff <(qmp_ib_lat --help | tail -n +3) <(qmp_ib_bw --help | tail -n +3)
fi
for page in "$BIN"/../man/man1/*; do
    expect 0 groff -man -ww -z "$page"
    [[ -z $output ]] || fail "$page has warnings"
done

for tool in qmp-info qmp-perf qmp-perf-memcpy qmp-perf-mpi qmp_ib_lat qmp_ib_bw qmp-cg; do
    command -v $tool >/dev/null || continue
    check_version $tool
    check_version $tool qmp-run -n 3
    expect 0 qmp-run -n 3 $tool --help
    says_times 1 '^[Uu]sage: '
done

# Every test and case that qmp-perf runs is in its help.
report 0 qmp-run -n 2 qmp-perf all links clients -s 8 -n 1 --json -
names=$(jq -r '.rows[].test' <<<"$output")
report 0 qmp-run -n 2 qmp-perf --reference -n 1 --json -
names+=" $(jq -r '.rows[].test' <<<"$output")"
expect 0 qmp-perf --help
for name in $names; do says "^  ${name}[ ,]"; done

need_program python3
check_tool qmp-perf-compare perf/compare/__main__.py
check_version qmp-perf-compare
