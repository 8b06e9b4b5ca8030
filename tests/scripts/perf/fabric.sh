#!/bin/bash
# usage: fabric.sh BUILD_FOLDER
# The comparison on the modelled fabric gives every case for every contender.
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"
for program in python3 mpicc.openmpi mpicc.mpich unshare; do need_program $program; done
(($(nproc) >= 2)) || skip "two ranks in virtual time need two hardware threads"
[[ $EUID == 0 ]] || as_root=--map-root-user
unshare --mount ${as_root:+"$as_root"} true || skip "UCX on the model needs a mount namespace"
compare=$SOURCE/perf/fabric/compare.py

install_and_move "$1"
expect 0 "$compare" "$prefix" --rounds 1 --steps 1 --gbps 400
says '^case +qmp +openmpi +mpich +floor +vs MPI +vs floor$'
says_times 20 '^[a-z0-9-]+( +[0.]*[1-9][0-9.]*){4}( +[0-9.]+){2}$'
says '^geometric mean( +[0-9.]+){2}$'

report 0 "$compare" "$prefix" --rounds 1 --steps 1 --peers '' --ranks 3 --protocol --json sum-1 halo-192
holds 'keys == ["halo-192", "sum-1"] and all(.[]; keys == ["floor", "qmp", "vs floor"])'
expect 1 "$compare" "$prefix" --rounds 1 --peers '' nonsense
says 'there is no case nonsense'
