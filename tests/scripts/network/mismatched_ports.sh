#!/bin/bash
# One host of many is set up differently. The job says how, whether its ports are probed or named.
# shellcheck source=tests/scripts/lib/modelled_hosts.sh
source "$(dirname "$0")/../lib/modelled_hosts.sh"

# is_named USUAL_PORT ODD_PORT TEXT
is_named() {
    for device in '' fake0; do
        QMP_VERBS_DEVICE=$device QMP_TRANSPORT=shm,verbs on_hosts 1 5 2 "$1" "3=$2"
        says "error: .*$3"
        QMP_VERBS_DEVICE=$device on_hosts 0 5 1 "$1" "3=$2"
        says_times 1 'warning'
        says "warning: TCP carries .*$3"
        says 'm0,.* rank 4 on host4 is reached by verbs'
    done
}

# either A B: both values, from whichever side.
either() {
    echo "($1 here and $2|$2 here and $1) there"
}

is_named net=1 net=1,pkey=0x8001 "the partition is $(either 0xffff 0x8001); set QMP_VERBS_PKEY"
is_named net=1,roce net=1,roce,v1 "the GID is $(either 'of RoCE v1' 'of RoCE v2'); set QMP_VERBS_GID_INDEX"
is_named net=1 net=1,subnet=5 "the subnet prefix is $(either 0xfe80000000000000 0xfe80000000000005); .*QMP_VERBS_CONNECT=rdmacm"

# The odd host is that of rank 0, and has ports that lead nowhere too.
QMP_TRANSPORT=verbs on_hosts 1 3 2 "dead net=1" "0=dead net=1,pkey=0x8001"
says 'error: .* from rank 4 on host2, as the partition is 0x8001 here and 0xffff there'

# A slower network takes over, but not in silence.
on_hosts 0 3 2 "net=1 net=2,roce" "2=net=1,pkey=0x8001 net=2,roce"
says_times 0 'reached by tcp'
says_times 1 'warning'
says 'm4,.* warning: going on without a port: .* the partition is 0x8001 here and 0xffff there'

# Named rails on subnets of their own still meet on the fallback.
QMP_VERBS_DEVICE=fake0,fake1 on_hosts 0 2 2 "$(repeat 2 net=N,subnet=N)"
runs_on_verbs_alone
opens 3 1 0
