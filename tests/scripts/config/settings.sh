#!/bin/bash
# Settings in whole jobs: the file, lists of ranks, misspelt names, and ranks that disagree.
# shellcheck disable=SC2016 # the ranks expand these
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

QMP_VERBOSE='2@middle-end; 0' expect 0 qmp-run -n 4 scenario list_libraries
says_times 0 '^QMP m0.* info'
for rank in 1 2 3; do says "^QMP m$rank.* info: rank . on .* is reached by shm"; done

printf 'verbose = 2@0\nworkers = many@3\n' >"$scratch/qmp.conf"
QMP_SETTINGS_FILE=$scratch/qmp.conf expect 1 qmp-run -n 2 scenario hello
says 'qmp.conf:2: QMP_WORKERS is "many@3", but it takes a whole number from 0 to 16, or auto'
QMP_SETTINGS_FILE=$scratch/missing expect 1 scenario hello
says 'QMP_SETTINGS_FILE names .*/missing, which cannot be read: No such file'

# Files of every format that has been released.
QMP_SETTINGS_FILE=$SOURCE/tests/formats/settings-1.conf expect 0 qmp-info
says_times 0 'not a setting'
while read -r name value; do says "^  $name +$value +.*settings-1.conf:"; done <"$SOURCE/tests/formats/settings-1.values"

QMP_VERBOS=1 QMP_DIR=/opt QMP_HOME=/opt expect 0 qmp-run -n 4 scenario hello
says_times 1 'warning'
says 'm0,.* warning: QMP_VERBOS is not a setting, and is ignored; did you mean QMP_VERBOSE\?$'
# More ranks than one level of the bootstrap reduction holds.
expect 0 qmp-run -n 70 sh -c '[ $PMI_RANK -lt 67 ] || export QMP_WORKER=1; exec scenario hello'
says_times 1 'warning'
says 'm67,.* did you mean QMP_WORKERS'

expect 1 qmp-run -n 3 sh -c '[ $PMI_RANK != 1 ] || export QMP_TRANSPORT=shm; exec scenario hello'
says 'QMP_TRANSPORT differs between ranks.* (shm on rank 1 .* auto on rank 0|auto on rank 2 .* shm on rank 1) '
expect 1 qmp-run -n 2 sh -c '[ $PMI_RANK = 0 ] || export QMP_VERBS_CONNECT=rdmacm; exec scenario hello'
says 'QMP_VERBS_CONNECT differs between ranks'

# A rank of another release, as far as the launcher can tell.
expect 1 qmp-run -n 2 bash -c '[[ $PMI_RANK == 1 ]] || exec scenario hello
    for request in init "put kvsname=any key=qmp-1 value=63000000" barrier_in; do
        echo "cmd=$request" >&"$PMI_FD" && read -r <&"$PMI_FD"
    done
    exec sleep 100'
says 'rank 1 speaks version 99 of the wire protocol and this rank version'
