#!/bin/bash
# usage: install.sh BUILD_FOLDER
# Installs, moves the installation, and builds a client against it in the ways that sites do.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

expect 0 cmake --install "$1" --prefix "$scratch/first"
prefix=$scratch/moved
mv "$scratch/first" "$prefix"
cd "$scratch"
[[ $(cd "$prefix/lib" && echo *.a *.so*) == 'libqmp.a *.so*' ]] || fail "lib holds more than libqmp.a"

config() {
    "$prefix/bin/qmp-config" "$@"
}
[[ $(config --prefix) == "$prefix" && $(config --exec-prefix) == "$prefix" ]] || fail "the prefix"
[[ $(config --version) == 2.5.3 ]] || fail "the version"
expect 0 "$prefix/bin/qmp-config" --comms --copts --ranlib --ar
expect 1 "$prefix/bin/qmp-config" --nonsense

read -ra flags <<<"$(config --cflags --ldflags --libs | tr '\n' ' ')"
expect 0 "$(config --cc)" "$SOURCE/perf/halo.c" -o by_config "${flags[@]}"
expect 0 cc -I"$prefix/include" "$SOURCE/perf/halo.c" -o bare -L"$prefix/lib" -lqmp -lm
for program in ./by_config ./bare; do
    expect 0 "$prefix/bin/qmp-run" -n 2 "$program"
    says 'Every byte was verified'
    says 'transport along each axis: self self self shm'
done
expect 0 readelf -d bare
says_times 0 'libibverbs|librdmacm'

# Clients own these names, and redeclare functions.
printf '%s\n' '#define QMP 1' '#define QMP_MPI 1' '#define QMP_COMMS 1' '#define QMP_CHECK(x) x' \
    '#include <qmp.h>' '#include <qmp_ext.h>' '#include <QMP_profiling.h>' \
    'int (QMP_get_node_number)(void);' 'FILE *file; ptrdiff_t stride; uint64_t word;' >client.c
for standard in c99 c11 c17 c2x; do
    expect 0 cc -std=$standard -Wall -Wextra -pedantic -Werror -I"$prefix/include" -c client.c
done
need_program c++
printf '%s\n' 'extern "C" {' '#include "client.c"' '}' \
    'int main() { QMP_abort(5, "from C++"); }' >client.cc
expect 0 c++ -Wall -Wextra -pedantic -Werror -I"$prefix/include" client.cc -L"$prefix/lib" -lqmp -lm
expect 5 ./a.out
says 'abort with code 5: from C\+\+'
