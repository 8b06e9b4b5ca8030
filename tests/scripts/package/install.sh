#!/bin/bash
# usage: install.sh BUILD_FOLDER
# Installs, moves the installation, and builds a client against it in the ways that sites do.
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"

install_and_move "$1"
[[ $(cd "$prefix/lib" && echo *.a *.so*) == 'libqmp.a *.so*' ]] || fail "lib holds more than libqmp.a"

config() {
    "$prefix/bin/qmp-config" "$@"
}
[[ $(config --prefix) == "$prefix" && $(config --exec-prefix) == "$prefix" ]] || fail "the prefix"
[[ $(config --version) == 2.5.3 ]] || fail "the version"
[[ $(config --release) == "$release" ]] || fail "the release"
expect 0 env PKG_CONFIG_PATH="$prefix/lib/pkgconfig" sh -c \
    'pkg-config --modversion qmp && pkg-config --variable=release qmp'
[[ $output == 2.5.3$'\n'$release ]] || fail "pkg-config's numbers"
expect 0 "$prefix/bin/qmp-config" --comms --copts --ranlib --ar
expect 1 "$prefix/bin/qmp-config" --nonsense

# No link in the installed manual leads nowhere.
for page in "$prefix"/share/doc/qmp/{README.md,CHANGELOG.md,docs/*.md}; do
    [[ -s $page ]] || fail "there is no $page"
    while read -r link; do
        [[ -e ${page%/*}/$link ]] || fail "$page links to $link"
    done < <(grep -oP '\]\(\K(?!https?:)[^)#]+' "$page" || true)
done

try_all_clients
expect 0 readelf -d client
says_times 0 'libibverbs|librdmacm|libpmix|libucp|libcuda|libhwloc'

# With two copies of the library, the inner one would not be initialised.
with_qmp=(-I"$prefix/include" -L"$prefix/lib" -L. "-Wl,-rpath,$scratch")
for compiler in cc c++; do
    expect 0 $compiler -DINNER -shared -fPIC "$clients/client.c" -o libinner.so "${with_qmp[@]}" -lqmp -lm
    for order in "-linner -lqmp" "-lqmp -linner"; do
        read -ra libraries <<<"$order"
        expect 0 $compiler -DOUTER "$clients/client.c" -o outer "${with_qmp[@]}" "${libraries[@]}" -lm
        runs ./outer
    done
done

# Clients own these names, and redeclare functions.
printf '%s\n' '#define QMP 1' '#define QMP_MPI 1' '#define QMP_COMMS 1' '#define QMP_CHECK(x) x' \
    '#include <qmp.h>' '#include <qmp_ext.h>' '#include <QMP_profiling.h>' \
    'int (QMP_get_node_number)(void);' 'FILE *file; ptrdiff_t stride; uint64_t word;' >client.c
for standard in c99 c11 c17 c2x; do
    expect 0 cc -std=$standard -Wall -Wextra -pedantic -Werror -I"$prefix/include" -c client.c
done
printf '%s\n' 'extern "C" {' '#include "client.c"' '}' \
    'int main() { QMP_abort(5, "from C++"); }' >client.cc
expect 0 c++ -Wall -Wextra -pedantic -Werror -I"$prefix/include" client.cc -L"$prefix/lib" -lqmp -lm
expect 5 ./a.out
says 'abort with code 5: from C\+\+'
