#!/bin/bash
# qmp-info --check on one host, and what qmp-info lists of a large job.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# The ranks share cores with other tests, so their speeds mean nothing.
check=(qmp-info --check --tolerance 100000000)

expect 0 qmp-run -n 3 "${check[@]}"
says '^Check of 3 ranks on 1 host, at 2'
says "^  system +$(uname -n): Linux $(uname -r) .*, glibc [0-9]"
says '^Within hosts: 3 links$'
says '^  short +18 intact, eager_bytes 144$'
says '^  long, sender first +18 intact, mapped_bytes 4718592$'
says '^  QMP_TRANSPORT '
says '^All links and paths that were tried work$'
report 0 qmp-info --check --json
holds '.problem == null and .check.within_hosts.links == 0 and .check.ranks_with_right_collectives == 1'

QMP_TRANSPORT=tcp QMP_WORKERS=1 QMP_WORKRS=1@1 report 1 qmp-run -n 2 "${check[@]}" --json
holds '.check.within_hosts.paths | [.[].intact] == [range(9) | 6] and .["long blocks"].chunked_bytes == 1572864'
holds '.check.notes[0] | .kind == "warning" and (.text | test("QMP_WORKRS"))'
holds '.problem == "the links that were tried work, but there are warnings"'
if [[ -n ${TEST_WITH_UCX:-} ]]; then
    QMP_TRANSPORT=ucx report 0 qmp-run -n 3 "${check[@]}" --json
    holds '.check.within_hosts.paths | [.[].intact] == [range(9) | 18]'
fi
if [[ -n ${TEST_MOCK_CUDA:-} ]]; then
    LD_LIBRARY_PATH=$TEST_MOCK_CUDA report 0 qmp-run -n 2 "${check[@]}" --json
    holds '.check | .ranks_with_gpus == 2 and (.within_hosts.paths.device | .intact == 6 and .gpu_copied_bytes == 1572864)'
    LD_LIBRARY_PATH=$TEST_MOCK_CUDA QMP_GPU_IPC=off report 0 qmp-run -n 2 "${check[@]}" --json
    holds '.check.within_hosts.paths.device | .intact == 6 and .gpu_copied_bytes == null and .gpu_staged_bytes > 0'
fi

# Two levels of the tree through the launcher.
report 0 qmp-run -n 67 "${check[@]}" --rows=2 --json
holds '.rank_count == 67 and [.ranks[].rank] == [0, 1]'
holds '.check | .ranks_with_right_collectives == 67 and .within_hosts.links == 67 and .within_hosts.paths.short.intact == 402'
expect 0 qmp-run -n 4 qmp-info --rows 3
says '^  Ranks left out: 1;'

expect 1 qmp-run -n 2 qmp-info --check -qmp-geom 2 -qmp-job 2
says '^Problem: --check tries the whole job'
expect 2 qmp-info --min-bw 10G
says 'this option needs --check: "--min-bw"'
expect 2 qmp-info --check --tolerance
says 'takes a number of percent: ""'
expect 2 qmp-info --rows=0
