#!/bin/bash
# A host that others are probed through is at fault. They keep their ports, and the warning is its own.
# shellcheck source=tests/scripts/lib/modelled_hosts.sh
source "$(dirname "$0")/../lib/modelled_hosts.sh"

# blames HOST TEXT
blames() {
    says_times 1 'warning'
    says "@host$1 warning: $2"
}

# is_cut_off HOST: it is on one end of all that goes by TCP.
is_cut_off() {
    blames "$1" 'TCP carries'
    says 'reached by verbs'
    output=$(grep -v "host$1 " <<<"$output")
    says_times 0 'reached by tcp'
}

# Rank 4 is the parent of 5, 6 and 7. Its port is dead, or it has none.
for odd in dead ''; do
    on_hosts 0 8 1 "net=1" "4=$odd"
    is_cut_off 4
done

# Two hosts lack a rail each, so one of them has to do without verbs.
on_hosts 0 8 1 "net=1 net=2" "4=net=1" "1=net=2"
for rank in 0 2 3 5 6 7; do opens $rank 0 1; done
says_times 2 'warning'
says 'm1,.* warning: this host has no active port on a network that other hosts use'
says 'm4,.* warning: TCP carries'

# The host of rank 0, where it probes all the others, and where it does not.
on_hosts 0 3 2 "net=1" "0=dead"
is_cut_off 0
on_hosts 0 6 1 "net=1 net=2" "0=net=7 net=2"
for rank in 1 2 3 4 5; do opens $rank 0 1; done
says_times 0 'reached by tcp'
blames 0 'going on without a port: fake0:1 leads nowhere: .* from rank 4 on host4$'

# The middle host of three is on both links. Ports that lead nowhere on any host get no blame.
on_hosts 0 3 3 "dead net=1,slow" "1=dead"
is_cut_off 1

# The host that sends in place of such a one has a wrong cable, or gets no answers to ARP in time.
on_hosts 0 3 1 "dead net=1 net=2" "2=dead net=1 net=1"
for rank in 0 1; do opens $rank 1 2; done
says_times 0 '@host[01] warning'
QMP_VERBS_PATIENCE=6 on_hosts 0 4 1 "dead net=1,roce" "3=dead net=1,roce,arp=3"
runs_on_verbs_alone

# On uneven hosts, that of rank 0 may probe many.
TEST_HOST_LIST='0 1 2 3 4 4 4 4 5 5 5 5' on_hosts 0 12 1 "net=1" "0=dead"
is_cut_off 0

# Ranks that are dealt round robin make more links from one host than the root could adopt.
is_dealt=1 test_case=print_published_bytes on_hosts 0 4 12 "net=1 net=2,slow" "0=net=2,slow"
for rank in $(seq 0 47); do ((rank % 4 == 0)) || opens "$rank" 0 1; done
blames 0 'this host has no active port'
