#!/bin/bash
# A new user clones the repository and types what the README says.
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"

make_repository
expect 0 git clone "file://$scratch/repository" clone
mkdir home

# The build leaves out the tests, which take most of its time, and there is no Slurm here.
echo 'set(QMP_TESTS OFF CACHE BOOL "")' >without_tests.cmake
commands=$(readme_block sh 'cmake --install' | grep -v '^srun')
HOME=$scratch/home CMAKE_TOOLCHAIN_FILE=$scratch/without_tests.cmake \
    expect 0 env -C clone PATH="${PATH#"$BIN":}" bash -ec "$commands"
says 'Every byte was verified'
is_optimised_as_one clone/build/qmp.o

rm -rf clone
first_program_runs "$scratch/home"
