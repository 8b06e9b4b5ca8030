/* The choices of the verbs transport that the test machine's one kind of port cannot show. */
#include "base/clock.h"
#include "check.h"
#include "conn.h"
#include "queues.h"

#include <arpa/inet.h>

static int score_of(const char *address, enum ibv_gid_type type)
{
    struct ibv_gid_entry entry = {.gid_type = type};

    CHECK(inet_pton(AF_INET6, address, entry.gid.raw) == 1);
    return gid_score(&entry);
}

TEST(roce_v2_with_ipv4_is_the_best_gid)
{
    int ipv4 = score_of("::ffff:192.0.2.1", IBV_GID_TYPE_ROCE_V2);
    int ipv6 = score_of("2001:db8::1", IBV_GID_TYPE_ROCE_V2);
    int conn_local = score_of("fe80::1", IBV_GID_TYPE_ROCE_V2);
    int v1 = score_of("::ffff:192.0.2.1", IBV_GID_TYPE_ROCE_V1);

    CHECK(ipv4 > ipv6 && ipv6 > conn_local && conn_local > v1 && v1 > 0);
    CHECK_EQUAL(score_of("::ffff:169.254.0.1", IBV_GID_TYPE_ROCE_V2), conn_local);
    CHECK_EQUAL(score_of("::", IBV_GID_TYPE_ROCE_V2), 0);
}

TEST(infiniband_uses_the_lid_and_a_grh_only_when_it_must)
{
    struct port port = {.number = 2, .service_level = 3, .gid_index = 5, .traffic_class = 106};
    struct port_address peer = {.lid = 42, .gid.global.interface_id = 9};
    struct ibv_ah_attr path = port_path_to(&port, &peer);

    CHECK(!path.is_global && path.dlid == 42 && path.sl == 3 && path.port_num == 2);
    peer.needs_grh = true;
    CHECK(port_path_to(&port, &peer).is_global);
    peer.needs_grh = false;
    port.address.needs_grh = true;
    CHECK(port_path_to(&port, &peer).is_global);
    port.address = (struct port_address){.gid.global.subnet_prefix = 1};
    CHECK(port_path_to(&port, &peer).is_global);
    port.address = (struct port_address){.is_ethernet = true};
    path = port_path_to(&port, &peer);
    CHECK(path.is_global && path.grh.hop_limit == 255 && path.grh.sgid_index == 5);
    CHECK(path.grh.traffic_class == 106 && path.grh.dgid.global.interface_id == 9);
}

TEST(thresholds_follow_the_link_and_the_speed_of_copies)
{
    struct thresholds usual = thresholds_for(100000, 50);
    struct thresholds slow_link = thresholds_for(10000, 50), fast_link = thresholds_for(400000, 50);
    struct thresholds slow_copies = thresholds_for(100000, 10);

    CHECK(usual.put_bytes > 1536 && usual.put_bytes < 6 * KIB);
    CHECK(slow_link.put_bytes > usual.put_bytes && slow_copies.put_bytes < usual.put_bytes);
    CHECK(slow_copies.gather_bytes < usual.gather_bytes && fast_link.bulk_bytes < usual.bulk_bytes);
    CHECK(fast_link.batch_bytes > usual.batch_bytes &&
          fast_link.backlog_bytes > usual.backlog_bytes);
    /* A port may report no rate, and a coarse clock any speed. */
    for (unsigned mix = 0; mix < 4; mix++) {
        struct thresholds odd = thresholds_for(mix % 2 * 800000, mix / 2 ? 1e6 : 1e-3);

        CHECK(odd.put_bytes >= 2 * KIB && odd.put_bytes <= PACKET_PAYLOAD);
        CHECK(odd.batch_bytes <= PACKET_BYTES && odd.gather_bytes <= 2 * KIB);
    }
}

TEST(the_receive_queue_covers_all_credits_and_hardly_grows_with_the_job)
{
    for (int ranks = 1; ranks < 1000000; ranks = ranks * 3 / 2 + 1) {
        struct queue_sizes plan =
            queue_sizes_for(queue_limits_for(ranks, SETTING_AUTO, 131072, 128), CREDITS_MAX);

        test_context("%d ranks", ranks);
        CHECK(plan.receive_slots >=
              plan.windows * (plan.credits + UNCREDITED_SLOTS) +
                  (plan.conns - plan.windows) * (CREDITS_INITIAL + UNCREDITED_SLOTS));
        CHECK(plan.receive_slots_max >=
              plan.windows_max * (plan.credits + UNCREDITED_SLOTS) +
                  (plan.conns_max - plan.windows_max) * (CREDITS_INITIAL + UNCREDITED_SLOTS));
        CHECK(ranks > 40 || plan.conns >= (uint32_t)ranks - 1);
        CHECK((plan.receive_slots + plan.send_slots) * SLOT_BYTES < 10 * MIB);
    }
}

TEST(the_queues_of_a_rank_among_128000_are_as_documented)
{
    struct queue_sizes plan =
        queue_sizes_for(queue_limits_for(128000, SETTING_AUTO, 131072, 128), CREDITS_MAX);

    CHECK(plan.conns_max == 128 && plan.bulk_conns_max == 80);
    CHECK(plan.receive_slots == 1036 && plan.send_slots == 128 && plan.receive_slots_max == 3532);
}

TEST(the_ranks_of_a_host_take_at_most_half_of_the_queue_pairs)
{
    for (size_t sharers = 1; sharers <= 512; sharers *= 2) {
        for (int max_qp = 10 * (int)sharers; max_qp < 1000000; max_qp += max_qp / 2) {
            struct queue_limits limits = queue_limits_for(128000, SETTING_AUTO, max_qp, sharers);

            test_context("%zu ranks, %d queue pairs", sharers, max_qp);
            CHECK(limits.conns >= CONNS_MIN);
            CHECK((limits.conns + limits.bulk_conns + 1) * sharers <= (size_t)max_qp / 2);
        }
    }
}

TEST(connection_requests_are_spread_out_and_rarer_in_a_larger_job)
{
    enum { DRAWS = 1000 };
    uint64_t rng = 1;

    for (int ranks = 2; ranks <= 128000; ranks *= 40) {
        uint64_t least = UINT64_MAX, most = 0, sum = 0;

        for (int i = 0; i < DRAWS; i++) {
            uint64_t delay = retry_delay(100, ranks, random_next(&rng));

            least = min_size(least, delay);
            most = max_size(most, delay);
            sum += delay;
        }
        test_context("%d ranks", ranks);
        CHECK(most > 2 * least && most <= 12 * SECOND);
        CHECK((uint64_t)ranks * DRAWS * SECOND / sum < 20000); /* a second, at one busy rank */
        CHECK(retry_delay(0, ranks, random_next(&rng)) <= 15 * MILLISECOND);
    }
}
