#!/bin/bash
# What cannot be built as asked says why, and leaves no library.
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"
configure=(cmake -S "$SOURCE" -B "$build" -G "Unix Makefiles" -DCMAKE_BUILD_TYPE=None
    -DQMP_{VERBS,UCX,CUDA,HWLOC,PMIX,PERF}"=OFF")

# The options of QMP 2.5.3, with a wrapper that has the last word.
printf '%s\n' '#!/bin/sh' 'exec gcc "$@" -flto' >wrapper
chmod +x wrapper
CC=$scratch/wrapper expect 0 "${configure[@]}" -DQMP_{PROFILING,TIMING,EXTRA_DEBUG}=ON \
    -DQMP_{TESTING,BUILD_DOCS,USE_DMALLOC,ENABLE_SANITIZERS,BGQ,BGSPI}=OFF -DQMP_COMMS_LIBS=-lsite
says 'QMP_EXTRA_DEBUG is on, but it has no effect'
says_times 0 'not used by the project'
[[ ! -e $build/tests ]] || fail "QMP_TESTING is ignored"
[[ $(sh "$build/qmp-config" --libs) == '-lqmp -lm '*-lsite ]] || fail "QMP_COMMS_LIBS is ignored"

for _ in first again; do
    expect 2 make -C "$build" -j 2 qmp
    output=$(tr -s '\n ' ' ' <<<"$output")
    says "exports [0-9]+ of the library's internal names, such as .* -flto"
done
[[ ! -e $build/libqmp.a ]] || fail "there is a library"

expect 1 "${configure[@]}" -DQMP_BGQ=ON
says 'does not run on Blue Gene'
