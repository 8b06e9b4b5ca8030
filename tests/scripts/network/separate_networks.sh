#!/bin/bash
# Every two ranks pair up ports that reach each other, whatever the addresses suggest.
# shellcheck source=tests/scripts/lib/modelled_hosts.sh
source "$(dirname "$0")/../lib/modelled_hosts.sh"

# Whether the quick pass has been enough.
is_quick() {
    says 'm0,.* start-up has taken 9 fences'
}

# Two rails that look like one subnet. The second rank of a host needs the fallback.
on_hosts 0 3 2 "net=1 net=2"
runs_on_verbs_alone
is_quick
opens 2 0
opens 3 1 0

# One host is cabled the other way round, and another is joined to rank 0 only through it.
on_hosts 0 6 1 "net=1 net=2" "4=net=2 net=1"
runs_on_verbs_alone
is_dealt=1 on_hosts 0 3 2 "net=1 net=2" "1=net=2 net=1"
runs_on_verbs_alone
opens 1 0 1
opens 4 1

# One fabric needs no fallback, also on the host of rank 0.
on_hosts 0 2 2 "net=1 net=1"
is_quick
opens 1 1
opens 3 1

# Rails with prefixes of their own, with IP subnets of their own, and routed within each rail.
for rail in subnet=N roce,subnet=N roce,subnet=N,routed; do
    on_hosts 0 2 2 "$(repeat 2 net=N,$rail)"
    runs_on_verbs_alone
    is_quick
    opens 3 1 0
done

# A storage fabric that joins the hosts too, with fewer ports.
on_hosts 0 2 2 "net=9 net=1 net=1"
runs_on_verbs_alone
opens 2 1
opens 3 2
says 'fake0:1 is on another network than fake1:1, which has more ports'

# One host's best port is in the wrong switch. The others keep theirs, and meet it on the next best.
on_hosts 0 4 1 "net=1 net=2,slow" "2=net=7 net=2,slow"
opens 1 0 1
opens 2 1
says_times 0 'reached by tcp'
says_times 1 'warning'
says 'm2,.* warning: going on without a port: fake0:1 leads nowhere'

# Nor does a slower network take over in silence if a host lacks the port, or is that of rank 0.
for odd in 0 1; do
    on_hosts 0 2 1 "net=1 net=2,roce" "$odd=net=2,roce"
    says_times 0 'reached by tcp'
    says_times 1 'warning: going on without a port: fake0:1 leads nowhere'
done
on_hosts 0 3 1 "net=1 net=2,roce" "2=net=2,roce"
says 'm2,.* warning: this host has no active port on a network that other hosts use'

# Two hosts have no network in common, although rank 0 has one with each.
on_hosts 0 3 1 "net=1 net=2" "1=net=1" "2=net=2"
says 'm1,.* rank 2 on host2 is reached by tcp'
says 'm2,.* warning: TCP carries .* not on the network that the other hosts share'

# A host without ports.
on_hosts 0 3 1 "net=1" "1="
says 'm0,.* rank 2 on host2 is reached by verbs'
says 'm0,.* rank 1 on host1 is reached by tcp'
