#!/bin/bash
# Ports that lead nowhere or cannot do the work are left out, and good ones are not.
# shellcheck source=tests/scripts/lib/modelled_hosts.sh
source "$(dirname "$0")/../lib/modelled_hosts.sh"

# The management ports of an NVSwitch look like InfiniBand, beside the real network on RoCE.
on_hosts 0 3 2 "slow slow,no_qp roce,net=1"
runs_on_verbs_alone
for rank in 0 1 2 3 4 5; do opens $rank 2; done
says_times 6 'fake0:1 is left out: fake0:1 leads nowhere'
says 'm2,.* fake0:1 leads nowhere: no test datagram has come from rank 4 on host2$'
says 'm2,.* fake1:1 leads nowhere: .*cannot create a datagram queue pair'

# A storage fabric with the same rate and the same prefix, which joins no two hosts.
on_hosts 0 2 2 "storage net=1"
runs_on_verbs_alone
for rank in 0 1 2 3; do opens $rank 1; done

# No port leads anywhere.
on_hosts 0 3 2 "dead"
says_times 0 'reached by verbs'
says_times 1 'warning'
says 'm0,.* warning: TCP carries .* no RDMA port reaches the other hosts; fake0:1 leads nowhere'
for transports in verbs shm,verbs; do
    QMP_TRANSPORT=$transports on_hosts 1 2 2 "dead"
    says 'error: .*QMP_TRANSPORT .*verbs, but no RDMA port .* has come from rank 0 on host0'
done

# On one host, such a port serves as well as any.
QMP_TRANSPORT=verbs on_hosts 0 1 3 "dead"
runs_on_verbs_alone

# A port that the user names is used without being tried.
QMP_VERBS_DEVICE=fake1 on_hosts 0 2 1 "net=1 net=2,slow"
opens 1 1
QMP_VERBS_DEVICE=fake0 QMP_VERBS_PATIENCE=1 on_hosts 1 2 1 "dead net=1"
says 'has heard nothing from rank . on host. over verbs \(fake0:1\)'

# The better port is not lost with its first datagrams, to slow ARP, or to a rank that is late.
for trait in loses=20 arp=3; do
    on_hosts 0 2 1 "net=1,roce net=2,roce,subnet=2,slow" "0=net=1,roce,$trait net=2,roce,subnet=2,slow"
    runs_on_verbs_alone
    opens 1 0
done
on_hosts 0 2 1 "net=1 net=2,slow" "1=net=1,late net=2,slow"
opens 1 0

# ARP that takes more than a sixth of the patience is waited for, if no other port leads anywhere.
QMP_VERBS_PATIENCE=6 on_hosts 0 2 1 "dead net=1,roce" "0=dead net=1,roce,arp=4"
runs_on_verbs_alone

# Probes cannot tell where only some hosts need a GRH, and the ports then stay.
on_hosts 0 2 1 "net=1 net=2,slow" "0=net=1,needs_grh net=2,slow"
runs_on_verbs_alone
opens 1 0
on_hosts 0 2 1 "dead,needs_grh net=2,slow,needs_grh"
opens 1 1

# The faster of two adapters lacks what the slower has.
on_hosts 0 2 1 "net=1,roce,no_srq net=2,roce,subnet=2,slow"
runs_on_verbs_alone
opens 0 1
says 'fake0:1 is left out: fake1:1 is preferred to it, as it has no shared receive queue'
for trait in no_srq no_read; do
    QMP_TRANSPORT=verbs on_hosts 0 1 2 "net=1,$trait net=1,slow"
    runs_on_verbs_alone
    opens 0 1
done
QMP_TRANSPORT=verbs on_hosts 1 1 2 "net=1,no_read"
says 'no RDMA port is usable; fake0:1 lacks RDMA READ'
