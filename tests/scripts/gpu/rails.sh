#!/bin/bash
# Device memory takes the port near the GPU that a program picks after init. Each host has two
# sockets, each with a core, a GPU and a port.
# shellcheck source=tests/scripts/lib/modelled_hosts.sh
source "$(dirname "$0")/../lib/modelled_hosts.sh"
grep -q 'built with.* hwloc' <(qmp-info 2>&1) || skip "it needs hwloc"
for cpu in 0 1; do taskset -c $cpu true || skip "it needs the first two hardware threads"; done
two_sockets fake0 fake1 >"$scratch/machine.xml"
export HWLOC_XMLFILE=$scratch/machine.xml
one_fabric="net=1 net=1" rails="net=1 net=2"

# uses_port RANK PORT: it has moved all its messages directly, and on that port alone.
uses_port() {
    says "m$1,.* direct (4|20), staged 0, flushes (2|10), striped 0, ports \[($2)?\]"
    says "direct .* ports \[$2\]"
    says_times 0 warning
}

# warns RANK CAUSE
warns() {
    says_times 1 "m$1,.*warning"
    says "m$1,.*warning.* staged through the host.*$2"
}

# with_lock_limit KIB: root would be exempt from it.
with_lock_limit() {
    local as_user=
    [[ $EUID != 0 ]] || as_user="setpriv --bounding-set -ipc_lock"
    printf '#!/bin/sh\nexec prlimit --memlock=%s %s %s "$@"\n' $(($1 * 1024)) "$as_user" "$TEST_PROGRAM" >"$scratch/limited"
    chmod +x "$scratch/limited"
    TEST_PROGRAM=$scratch/limited on_hosts 0 2 1 "$one_fabric"
}

# By local rank, with the binding reversed: init has guessed that, and no further port is opened.
test_case=many_pairs
is_dealt=1 TEST_GPUS=0011 TEST_CPUS=1100 on_hosts 0 2 2 "$one_fabric"
for rank in 0 1 2 3; do
    opens $rank $((rank / 2))
    uses_port $rank $((rank / 2))
done
CUDA_VISIBLE_DEVICES=1,0 TEST_GPUS=11 TEST_CPUS=00 on_hosts 0 2 1 "$one_fabric"
opens 0 1

# Against the local rank.
is_dealt=1 TEST_GPUS=1100 TEST_CPUS=0011 on_hosts 0 2 2 "$one_fabric"
for rank in 0 1 2 3; do
    opens $rank $((rank / 2)) $((1 - rank / 2))
    uses_port $rank $((1 - rank / 2))
done

# Both ranks are far from their first port, or one is and the other follows.
for test_case in many_pairs late_receiver stream graph device_parts; do
    for gpus in 11 10 01; do
        TEST_GPUS=$gpus on_hosts 0 2 1 "$one_fabric"
        for rank in 0 1; do
            opens $rank 0 "${gpus:rank:1}"
            says "m$rank,.* direct (4|20), staged 0,.* ports \[(${gpus:rank:1})?\]"
        done
        says_times 0 warning
    done
done

test_case=one_pair
export TEST_GPUS=11
on_hosts 0 2 1 "$rails"
uses_port 0 1
QMP_GPU_DIRECT=on on_hosts 0 2 1 "$rails"
uses_port 0 1
QMP_VERBS_DEVICE=fake0,fake1 on_hosts 0 2 1 "$one_fabric"
uses_port 0 1
with_lock_limit 4096
says_times 2 'direct 4, staged 0.*ports \[1?\]'

# The GPUs' ports are on separate networks, or nothing shows that they are not.
TEST_GPUS=10 on_hosts 0 2 1 "$rails"
warns 0 'GPU 0000:22:00.0 and fake0:1 share no PCIe switch, and .*known to reach'
says_times 1 warning
QMP_VERBS_DEVICE=fake0,fake1 TEST_GPUS=10 on_hosts 0 2 1 "$rails"
warns 0 'known to reach'
TEST_GPUS=10 test_case=device_parts on_hosts 0 2 1 "$rails"
warns 0 'known to reach'
says_times 4 'proxied, from host memory'

# The GPU's port is not named, leads nowhere, or finds no locked memory.
QMP_VERBS_DEVICE=fake0 on_hosts 0 2 1 "$one_fabric"
for rank in 0 1; do
    opens $rank 0
    warns $rank 'no port that may be used is near it'
done
on_hosts 0 2 1 "net=1 none"
opens 0 0
says 'm0,.*warning.*no port that may be used is near it'
with_lock_limit 1024
opens 0 0
says 'm0,.*warning.* staged through the host.*fake1:1 .* memory-lock limit'

# Host memory stays on the first port.
TEST_GPUS=1h on_hosts 0 2 1 "$one_fabric"
warns 0 'rank 1 does not use GPUDirect RDMA for its side'
opens 1 0
test_case=host_memory_later on_hosts 0 2 1 "$one_fabric"
warns 0 'the other side of a message is in host memory'
says_times 2 'direct 4, staged 0'
