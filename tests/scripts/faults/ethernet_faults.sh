#!/bin/bash
# Two hosts on Ethernet, whose ranks cannot see each other's processes: deaths, and a bad network.
# shellcheck source=tests/scripts/lib/ethernet_hosts.sh
source "$(dirname "$0")/../lib/ethernet_hosts.sh"
link='the link from rank . on [AB] to rank . on [AB] over tcp \(.*\) has failed'

manners=(kill crash exit)
turn=0
for moment in at_first_contact in_a_transfer in_a_collective while_they_poll with_a_forked_child; do
    TEST_DEATH=${manners[turn++ % 3]} ends 1 passive_launcher 2 on_two_hosts faults $moment
    says 'the link from rank 0 on A to rank 1 on B over tcp .* has failed.*Most likely the peer has died'
    says '^error function on node 0: a peer or the link to it is dead'
    says '^rank 0 ended with 1$'
done
TEST_DEATH="kill" ends 1 passive_launcher 2 on_two_hosts faults after_the_last_fence_of_init
says "$link: nobody accepts the connection \\(198\\.18\\.0\\.2 port [0-9]+: Connection refused\\)"
TEST_DEATH="kill" ends 137 qmp-run -n 4 on_two_hosts faults in_a_transfer
says 'rank 3 was ended by signal 9'

expect 0 qmp-run -n 2 on_two_hosts faults fork_and_system
TEST_SIGNALS=1 expect 0 qmp-run -n 2 on_two_hosts suite random_traffic

# A rank that is stopped, or that computes while its socket is full, is not a dead one.
export QMP_TCP_TIMEOUT=3s QMP_YIELD=on
begin_job stopped qmp-run --no-bind -n 2 on_two_hosts faults endure
kill -STOP "$(<"$scratch/stopped/pid.1")"
expect 0 qmp-run -n 2 on_two_hosts faults busy_with_a_full_socket
kill -CONT "$(<"$scratch/stopped/pid.1")"
end_job stopped

# Without a neighbour's address, every packet is lost in silence.
cut_cable() {
    on A ip neighbour replace 198.18.0.2 dev eth0 lladdr 02:00:00:00:00:01
    on B ip neighbour replace 198.18.0.1 dev eth0 lladdr 02:00:00:00:00:01
}

QMP_TCP_TIMEOUT=auto_is_no_time expect 1 scenario hello
says 'QMP_TCP_TIMEOUT is .* from 3s to 1000h, or off'
QMP_TCP_TIMEOUT='' begin_job outage qmp-run -n 2 on_two_hosts faults endure
begin_job cut passive_launcher 2 on_two_hosts faults endure
begin_job idle passive_launcher 2 on_two_hosts faults wait_for_nothing
cut_cable
for job in cut idle; do
    await_job $job 1 10
    says_times 2 "$link: nothing has come from that host for 3 seconds"
    says_times 2 '^error function on node .: a peer or the link to it is dead'
done
for host in A B; do on $host ip neighbour flush dev eth0 nud all; done
end_job outage

on A ip route add unreachable 198.18.0.2
on B ip route add unreachable 198.18.0.1
TEST_SECONDS=10 expect 1 qmp-run -n 2 on_two_hosts scenario hello
says "$link: nobody accepts the connection \\(198\\.18\\.0\\.[12] port [0-9]+: No route to host\\)"

# A refusal at one address does not shorten an outage at another. Here A connects to its own idle docker0.
on A ip link set docker0-end down
until on A ip link show docker0 | grep -q NO-CARRIER; do sleep 0.05; done
{
    sleep 4
    on A ip route delete unreachable 198.18.0.2
    on B ip route delete unreachable 198.18.0.1
} &
QMP_TCP_TIMEOUT='' expect 0 qmp-run -n 2 on_two_hosts scenario hello
says_times 2 'by tcp$'
wait $!
