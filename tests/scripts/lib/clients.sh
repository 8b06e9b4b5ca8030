# shellcheck shell=bash
# For the tests that build QMP or its clients. They work in the scratch folder.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
need_program c++
need_program pkg-config
cd "$scratch" || exit
clients=$SOURCE/tests/clients
prefix=$scratch/moved
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-2}
TEST_SECONDS=500

install_and_move() {
    expect 0 cmake --install "$1" --prefix "$scratch/first"
    mv "$scratch/first" "$prefix"
}

# build_qmp SOURCE_FOLDER CMAKE_OPTION...: without optimisation, which is quicker.
build_qmp() {
    expect 0 cmake -S "$1" -B qmp -DQMP_TESTS=OFF -DQMP_PERF=OFF -DQMP_WERROR=ON -DCMAKE_BUILD_TYPE=Debug "${@:2}"
    expect 0 cmake --build qmp
    install_and_move qmp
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

# A C and a C++ client, through each way of finding the installation.
try_all_clients() {
    local way compiler flags
    build_cmake_clients -DCMAKE_PREFIX_PATH="$prefix"
    runs project/c_client
    runs project/cxx_client
    for way in "$("$prefix/bin/qmp-config" --cflags --ldflags --libs | tr '\n' ' ')" \
        "$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs qmp)" \
        "-I$prefix/include -L$prefix/lib -lqmp -lm"; do
        read -ra flags <<<"$way"
        for compiler in "$("$prefix/bin/qmp-config" --cc)" c++; do
            expect 0 "$compiler" "$clients/client.c" -o client "${flags[@]}"
            runs ./client
        done
    done
    expect 0 cc "$SOURCE"/examples/{halo,profiler}.c -o profiled "${flags[@]}"
    expect 0 qmp-run -n 2 ./profiled
    says 'Every byte was verified'
    says 'QMP_sum_double_array +5 calls'
}
