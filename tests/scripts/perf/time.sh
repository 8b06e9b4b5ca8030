#!/bin/bash
# usage: time.sh LIBQMP LIBQMP_TIME
# The preloaded library that times a program's calls of QMP.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
cd "$scratch"

# As in QMP over MPI, one entry point of this libqmp calls another.
cat >nested.c <<'END'
#include <qmp.h>
QMP_status_t QMP_wait_all(QMP_msghandle_t all[], int n) { return QMP_wait(all[n - 1]); }
END
expect 0 cc -shared -fPIC -I"$SOURCE/include" nested.c -o libqmp.so \
    -Wl,--whole-archive,--no-as-needed "$1" -Wl,--no-whole-archive,-rpath,"$(dirname "$1")" -lm
expect 0 cc -I"$SOURCE/include" "$SOURCE/tests/programs/timed_calls.c" -L. -lqmp "$1" -lm \
    -Wl,-rpath,"$scratch:$(dirname "$1")"

# The launcher inherits the preload, and has no QMP.
LD_PRELOAD=$2 expect 0 qmp-run -n 2 ./a.out
says_times 2 'the sum is 4$'
says_times 1 '^Time inside QMP, as the mean of 2 ranks:$'
for kind in memory:2 declarations:4 starts:7 waits:7 collectives:3; do
    says "^  ${kind%:*} +[0-9.]+ s in ${kind#*:} calls$"
done
awk '$1 == "all" { inside = $2; whole = $5 } END { exit !(inside > 0 && whole >= inside + 0.1) }' \
    <<<"$output" || fail "the sleep is not outside QMP"
