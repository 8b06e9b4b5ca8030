#!/bin/bash
# QMP inside another project's build.
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"

make_repository
for way in -DFROM_GIT="file://$scratch/repository" -DFROM_FOLDER="$SOURCE"; do
    build_cmake_clients "$way" -DCMAKE_BUILD_TYPE=Debug
    runs project/c_client
    runs project/cxx_client
done
