#!/bin/bash
# Whole jobs on a made-up machine, whose two sockets are the first two hardware threads.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
(taskset -c 0 true && taskset -c 1 true) || skip "it needs hardware threads 0 and 1"
two_sockets near far >"$scratch/machine.xml"
export HWLOC_XMLFILE=$scratch/machine.xml
unset OMP_NUM_THREADS
run=(taskset -c "0,1" qmp-run)

report 0 "${run[@]}" -n 2 qmp-info --json
holds '[.ranks[] | .binding, .numa_node, .workers] == ["0", 0, 0, "1", 1, 0]'
holds '[.host.gpus[] | .name, .nearest] == ["0000:12:00.0", true, "0000:22:00.0", false]'

TEST_GPU=0 expect 0 taskset -c 0 scenario narrow
says 'at first, memory prefers node 0'
TEST_GPU=0 expect 0 taskset -c 0,1 scenario narrow
says 'at first, memory prefers nothing'
says 'on core 0, memory prefers node 0'
expect 1 taskset -c 1 scenario narrow
says 'has to keep at least one core that it is bound to'

# Two ranks that the launcher takes for two machines, so that each seems to have a spare core.
spread=(taskset -c "0,1" mpiexec.mpich -launcher fork -hosts "127.0.0.1,127.0.0.2" -n 2)
need_program mpiexec.mpich
report 0 "${spread[@]}" qmp-info --json
holds '[.ranks[] | .local_rank, .workers, .worker_cpu] == [0, 1, 1, 0, 1, 1]'
OMP_NUM_THREADS=2,1 report 0 "${spread[@]}" qmp-info --json
holds '[.ranks[].workers] == [0, 0]'
QMP_WORKERS=0@end report 0 "${spread[@]}" qmp-info --json
holds '[.ranks[].workers] == [1, 0]'
report 0 "${run[@]}" --no-bind -n 2 qmp-info --json
holds '[.ranks[].workers] == [0, 0]'

# The second hardware thread of a core that computes is no core to spare.
sibling=(env -u HWLOC_XMLFILE HWLOC_SYNTHETIC='package:1 core:1 pu:2')
report 0 "${sibling[@]}" "${spread[@]}" qmp-info --json
holds '[.ranks[].workers] == [0, 0] and (.host.cores | length) == 1'
QMP_WORKERS=1 report 0 "${sibling[@]}" "${spread[@]}" qmp-info --json
holds '[.ranks[] | .workers, .worker_cpu] == [1, 1, 1, 1]'

# The CPU moves TCP's messages and stages a GPU's, but an adapter needs no thread.
QMP_TRANSPORT=tcp report 0 "${spread[@]}" qmp-info --json
holds '[.ranks[].workers] == [1, 1]'
if [[ -f $BIN/../fabric/libibverbs.so.1 ]]; then
    on_fabric=(env FABRIC_CLOCK=real QMP_WORKERS=auto "$SOURCE/tests/fabric/run" "${spread[@]}")
    report 0 "${on_fabric[@]}" qmp-info --json
    holds '[.ranks[] | .workers, .neighbours[].transport] == [0, "verbs", 0, "verbs"]'
    cuda=$BIN/../tests/gpu/mock_cuda/libcuda.so.1
    if [[ -f $cuda ]]; then
        LD_PRELOAD=$cuda report 0 "${on_fabric[@]}" qmp-info --json
        holds '[.ranks[].workers] == [1, 1]'
    fi
fi

QMP_WORKERS=2 QMP_WORKER_CPU=0 QMP_WORKER_WAKEUP=sleep QMP_WORKER_DEBUG=on@1 expect 0 "${run[@]}" -n 2 scenario hello
says 'm1,.* progress thread 1 wakes by sleep, on hardware thread 1$'
says_times 2 'm1,.* progress thread . ends: [0-9]+ calls'
says_times 0 'm0,.* worker'
QMP_WORKERS=1 QMP_WORKER_CPU=1023 expect 1 scenario hello
says 'QMP_WORKER_CPU puts a progress thread on hardware thread 1023, which this rank may not use'
QMP_WORKERS=0 expect 0 qmp-run -n 2 scenario nothing_moves_without_a_call
