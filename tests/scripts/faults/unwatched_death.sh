#!/bin/bash
# A rank dies whose peers have long needed their few connections for each other.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
export TEST_MARKS=$scratch QMP_VERBS_CONNECTIONS=4 QMP_VERBS_TIMEOUT=16

TEST_SECONDS=40 expect 1 passive_launcher 7 connections the_last_rank_dies_after_its_peers_have_moved_on
says 'the link from rank . on .* to rank 6 on .* over verbs .* has failed'
