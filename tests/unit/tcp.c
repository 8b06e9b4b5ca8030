/* The TCP transport's handshakes, records and choice of addresses. */
#include "base/parse.h"
#include "base/siphash.h"
#include "check.h"
#include "tcp/handshake.h"
#include "tcp/record.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The authors' test vectors: the key is the bytes 0 to 15, and a message the bytes from 0 on. */
TEST(siphash_gives_the_published_values)
{
    const uint64_t bytes[] = {0x0706050403020100, 0x0f0e0d0c0b0a0908};

    CHECK_EQUAL(siphash(bytes, bytes, 0), 0x726fdb47dd0e0e31);
    CHECK_EQUAL(siphash(bytes, bytes, 1), 0x93f5f5799a932462);
    CHECK_EQUAL(siphash(bytes, bytes, 2), 0x3f2acc7f57c29bdb);
}

static void flip(void *bytes, size_t bit)
{
    ((unsigned char *)bytes)[bit / 8] ^= (unsigned char)(1 << bit % 8);
}

TEST(a_handshake_holds_only_unchanged_and_for_its_key_port_and_direction)
{
    uint64_t job_key[2] = {11, 12};
    struct tcp_port port = {IN6ADDR_LOOPBACK_INIT, 4000};
    struct tcp_handshake request = tcp_handshake_make(HANDSHAKE_REQUEST, 3, 77, job_key, &port);
    const struct {
        void *start;
        size_t bytes;
    } parts[] = {{&request, sizeof request},
                 {job_key, sizeof job_key},
                 {&port, sizeof port.ip + sizeof port.number}};

    CHECK(tcp_handshake_is_authentic(&request, HANDSHAKE_REQUEST, job_key, &port));
    CHECK(!tcp_handshake_is_authentic(&request, HANDSHAKE_REPLY, job_key, &port));
    for (size_t part = 0; part < COUNT_OF(parts); part++) {
        for (size_t bit = 0; bit < 8 * parts[part].bytes; bit++) {
            flip(parts[part].start, bit);
            CHECK(!tcp_handshake_is_authentic(&request, HANDSHAKE_REQUEST, job_key, &port));
            flip(parts[part].start, bit);
        }
    }
}

static size_t draw_length(uint64_t *seed)
{
    return random_below(seed, 4) ? 1 + random_below(seed, (size_t)1 << random_below(seed, 16))
                                 : TCP_PACKET_BYTES - random_below(seed, 16);
}

static void fill_with_records(struct record_buffer *out, uint64_t *seed)
{
    size_t room;

    out->start = out->end = 0;
    for (;;) {
        uint64_t next = *seed;
        size_t bytes = draw_length(&next);
        char *packet = record_reserve(out, bytes, &room);

        if (!packet)
            return;
        CHECK(room >= bytes && room <= TCP_PACKET_BYTES);
        memset(packet, (char)bytes, bytes);
        record_commit(out, bytes);
        *seed = next;
    }
}

TEST(records_come_out_whole_and_aligned_however_they_are_cut)
{
    struct record_buffer *out = test_allocate(sizeof *out), *in = test_allocate(sizeof *in);
    uint64_t sender = 5, receiver = sender, cuts = 6;

    for (size_t taken = 0, bytes; taken < 3000;) {
        if (out->start == out->end)
            fill_with_records(out, &sender);
        size_t room = record_make_room(in);
        size_t piece = min_size(min_size(room, out->end - out->start),
                                1 + random_below(&cuts, (size_t)1 << random_below(&cuts, 19)));

        CHECK(room > 0 && in->end + room <= sizeof in->bytes);
        memcpy(&in->bytes[in->end], &out->bytes[out->start], piece);
        in->end += piece;
        out->start += piece;
        for (; record_peek(in) == RECORD_WHOLE; taken++) {
            const char *packet = record_take(in, &bytes);

            CHECK_EQUAL(bytes, draw_length(&receiver));
            CHECK((uintptr_t)packet % 8 == 0 && packet[0] == (char)bytes &&
                  memcmp(packet, packet + 1, bytes - 1) == 0);
        }
    }
    in->start = in->end = 0;
    record_commit(in, TCP_PACKET_BYTES + 1);
    CHECK_EQUAL(record_peek(in), RECORD_MALFORMED);
    free(out);
    free(in);
}

/* "10.0.0.1/24 fd00::1/64" */
static struct tcp_address host_with(const char *list, uint64_t network_stack)
{
    struct tcp_address address = {.network_stack = network_stack};
    char ip[64], mapped[80], bits[8];

    while (list) {
        struct tcp_port *port = &address.ports[address.port_count++];

        CHECK(parse_next_item(&list, "/", ip, sizeof ip) &&
              parse_next_item(&list, " ", bits, sizeof bits));
        snprintf(mapped, sizeof mapped, "%s%s", strchr(ip, ':') ? "" : "::ffff:", ip);
        CHECK(inet_pton(AF_INET6, mapped, &port->ip) == 1);
        port->prefix_bits = (uint16_t)(strtol(bits, NULL, 10) + (strchr(ip, ':') ? 0 : 96));
    }
    return address;
}

static const char *candidates(const char *ours, const char *theirs, bool is_local)
{
    static struct errmsg text;
    struct tcp_address own = host_with(ours, 1), peer = host_with(theirs, is_local ? 1 : 2);
    struct tcp_port ports[TCP_PORTS_MAX];

    text.text[0] = '\0';
    for (size_t i = 0; i < tcp_address_candidates(&own, &peer, ports); i++) {
        errmsg_append(&text, "%s", i ? " " : "");
        tcp_port_describe(&ports[i], &text);
    }
    return text.text;
}

TEST(a_peer_is_tried_on_our_subnets_first_and_never_at_an_address_of_our_own)
{
    CHECK_TEXT(candidates("172.17.0.1/16 10.0.0.1/24", "172.17.0.1/16 10.0.0.2/24", false),
               "10.0.0.2");
    CHECK_TEXT(candidates("10.0.0.1/23", "10.0.2.2/23 10.9.0.2/16 10.0.1.2/23", false),
               "10.0.1.2 10.0.2.2 10.9.0.2");
    CHECK_TEXT(candidates("10.0.0.1/32 fd00::1/64", "10.0.0.2/32 fd00::2/64", false),
               "fd00::2 10.0.0.2");
    CHECK_TEXT(candidates("10.0.0.1/24", "fd00::2/64", false), "");
    CHECK_TEXT(candidates("10.0.0.1/24", "127.0.0.1/8", false), "");
    CHECK_TEXT(candidates("127.0.0.1/8", "127.0.0.1/8", true), "127.0.0.1");
}
