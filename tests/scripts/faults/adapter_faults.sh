#!/bin/bash
# What only the strict layer can make happen. Each rank has a host name of its own.
# shellcheck disable=SC2016 # the ranks expand these
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
need_root
export QMP_VERBS_TIMEOUT=15 TEST_ROUNDS=3 TEST_MARKS=$scratch
job=(passive_launcher 2 unshare -u sh -c 'hostname "host$PMI_RANK"; exec "$@"' rank strict_suite random_traffic)

both_end() {
    TEST_SECONDS=10 expect 1 "${job[@]}"
    says_times 2 '^rank . ended with 1$'
}

TEST_ADAPTER=broken_queue_pair both_end
says 'the link from rank 1 on host1 to rank 0 on host0 over verbs .* has failed: .*[Ff]lush'
TEST_ADAPTER=fatal_event TEST_ROUNDS=1000 both_end
says 'rank 1 on host1 has lost verbs .*: .*(catastrophic|fatal).*the adapter has failed'
TEST_ADAPTER=silent_port_loss QMP_VERBS_TIMEOUT=14 both_end
says 'the link from rank 1 on host1 to rank 0 on host0 over verbs .* has failed: the port has been down for'
TEST_ADAPTER=port_flap QMP_VERBS_TIMEOUT=14 expect 0 "${job[@]}"
says 'is down; the job ends unless it comes back soon'

TEST_ADAPTER=lost_doorbell TEST_SECONDS=30 expect 0 qmp-run -n 2 strict_suite receives_that_are_longer_than_their_messages
says 'a doorbell is lost'

TEST_ADAPTER=death_in_connecting QMP_VERBS_PATIENCE=1 TEST_SECONDS=10 expect 1 "${job[@]}"
says 'rank 0 on host0 has heard nothing from rank 1 on host1 over verbs .* has died or cannot be reached'

TEST_ADAPTER=flipped_bit expect 1 "${job[@]}"
says '^FAILED random_traffic'
TEST_ADAPTER=flipped_bit QMP_CHECKSUM=on both_end
says 'the link from rank 0 on host0 to rank 1 on host1 over verbs .* has corrupted data'
says_times 0 FAILED

for method in ud rdmacm; do
    TEST_ADAPTER=wrong_job_key QMP_VERBS_CONNECT=$method QMP_VERBOSE=1 TEST_ROUNDS=1 expect 0 "${job[@]}"
    says 'has turned away a connection request from another job'
done
TEST_ADAPTER=stray_datagrams,failed_datagrams TEST_ROUNDS=1 expect 0 "${job[@]}"
