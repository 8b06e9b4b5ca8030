#!/bin/bash
# QMP inside another project's build.
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"
need_program git

# A repository of the sources as they are now, whether or not they came from one.
mkdir repository
cp -r "$SOURCE"/{CMakeLists.txt,cmake,examples,gpu,include,perf,src,ucx,verbs} repository
git -C repository init -q -b main
git -C repository add .
git -C repository -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false commit -qm sources

for way in -DFROM_GIT="file://$scratch/repository" -DFROM_FOLDER="$SOURCE"; do
    build_cmake_clients "$way" -DCMAKE_BUILD_TYPE=Debug
    runs project/c_client
    runs project/cxx_client
done
