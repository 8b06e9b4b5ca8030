/*
 * TEST_HOSTS gives the ranks of qmp-run host names, so that one machine poses as several:
 *
 *   blocks:N   N adjacent ranks on each host
 *   cyclic:N   dealt round robin to N hosts
 *   uneven:N   blocks of 1 to N ranks
 *   drawn:N    any of these, or ranks that are scattered, from the seed N
 */
#pragma once

/* For such a text. */
int placement_host(const char *placement, int of_rank);

/* By TEST_HOSTS; 0 without it. */
int test_host_of(int of_rank);
