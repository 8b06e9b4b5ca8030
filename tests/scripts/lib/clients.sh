# shellcheck shell=bash
# For the tests that build QMP or its clients. They work in the scratch folder.
# shellcheck disable=SC2034 # some variables are for the scripts that source this
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
need_program c++
need_program pkg-config
cd "$scratch" || exit
clients=$SOURCE/tests/clients
package=$SOURCE/tests/scripts/package
build="$scratch/build folder"
prefix=$scratch/moved
release=$(awk '$2 == "QMP_RELEASE" { printf "%d.%d.%d", $3 / 1e6, $3 / 1e3 % 1e3, $3 % 1e3 }' \
    "$SOURCE/include/qmp.h")
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-2}
TEST_SECONDS=500

install_and_move() {
    expect 0 cmake --install "$1" --prefix "$scratch/first place"
    mv "$scratch/first place" "$prefix"
}

# build_qmp SOURCE_FOLDER CMAKE_OPTION...: by default without optimisation, which is quicker.
build_qmp() {
    ln -s "$1" "source folder"
    expect 0 cmake -S "source folder" -B "$build" -DQMP_TESTS=OFF -DQMP_PERF=OFF -DQMP_WERROR=ON \
        -DCMAKE_BUILD_TYPE=Debug "${@:2}"
    expect 0 cmake --build "$build"
    install_and_move "$build"
}

# Of the sources as they are now, whether or not they came from a repository.
make_repository() {
    need_program git
    git init -q -b main repository
    git -C repository --work-tree "$SOURCE" add "$SOURCE"
    git -C repository -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false \
        commit -qm sources
}

# exports_only_the_api [NM_OPTION] LIBRARY: the symbols of kind A are the names of versions.
exports_only_the_api() {
    expect 0 nm --extern-only --defined-only "$@"
    says ' W QMP_start(@|$)'
    says ' T PQMP_start(@|$)'
    output=$(grep -Ev ' P?QMP_|:$|^$' <<<"$output" || true)
    [[ -z $output ]] || fail "there are other exports"
}

# GCC gives this suffix to the static names of the files that it optimises as one.
is_optimised_as_one() {
    expect 0 nm "$1"
    says '\.lto_priv\.'
}

# readme_block LANGUAGE TEXT: the README's first block of code that holds the text.
readme_block() {
    awk -v fence="\`\`\`$1" -v text="$2" '
        $0 == fence { block = ""; is_inside = 1; next }
        is_inside && /^```/ { is_inside = 0; if (found = index(block, text)) exit }
        is_inside { block = block $0 "\n" }
        END { if (found) printf "%s", block; exit !found }' "$SOURCE/README.md"
}

# first_program_runs HOME: the README's, by the README's commands, with QMP in HOME/qmp.
first_program_runs() {
    local commands
    commands=$(readme_block sh ring.c)
    readme_block c 'int main' >"$1/ring.c"
    expect 0 env -C "$1" HOME="$1" PATH="$1/qmp/bin:${PATH#"$BIN":}" bash -ec "$commands"
    for rank in 0 1 2 3; do says "^QMP m$rank,n4@.*: received $(((rank + 3) % 4))$"; done
    expect 0 cc -std=c99 -Wall -Wextra -pedantic -Werror -fsyntax-only -I"$1/qmp/include" \
        "$1/ring.c"
}

runs() {
    expect 0 qmp-run -n 2 "$1"
    says_times 2 'counted 2$'
}

build_cmake_clients() {
    rm -rf project
    expect 0 cmake -S "$clients" -B project "$@"
    expect 0 cmake --build project
}

# What the manual says that a program has to be linked with, for the library's own compiler.
bare_libraries() {
    local compiler minor
    read -ra compiler <<<"$("$prefix/bin/qmp-config" --cc)"
    minor=$("${compiler[@]}" -E -P -include features.h - <<<__GLIBC_MINOR__ | tail -n 1)
    if ((minor >= 34)); then echo -lqmp -lm; else echo -lqmp -lm -ldl -lpthread; fi
}

# A C and a C++ client, through each way of finding the installation.
try_all_clients() {
    local way compiler flags words
    build_cmake_clients -DCMAKE_PREFIX_PATH="$prefix" -DEXPECTED_RELEASE="$release"
    runs project/c_client
    runs project/cxx_client
    for way in "$("$prefix/bin/qmp-config" --cflags --ldflags --libs | tr '\n' ' ')" \
        "$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs qmp)" \
        "-I$prefix/include -L$prefix/lib $(bare_libraries)"; do
        read -ra flags <<<"$way"
        for compiler in "$("$prefix/bin/qmp-config" --cc)" c++; do
            read -ra words <<<"$compiler"
            expect 0 "${words[@]}" "$clients/client.c" -o client "${flags[@]}"
            runs ./client
        done
    done
    expect 0 cc "$SOURCE"/examples/{halo,profiler}.c -o profiled "${flags[@]}"
    expect 0 qmp-run -n 2 ./profiled
    says 'Every byte was verified'
    says 'QMP_sum_double_array +5 calls'
}
