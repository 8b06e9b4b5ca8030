/*
 * usage: stranger ADDRESS PORT
 * Calls a rank of the test's own job without its secret: in silence, with garbage, with half a
 * greeting, and with a greeting under another secret that a packet follows. It checks that no call
 * is answered, says so, and keeps the silent ones open until it is ended.
 */
#include "check.h"
#include "tcp/handshake.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* More than a rank keeps waiting. */
enum { SILENT_CALLS = 100 };

static struct addrinfo *target;

static int call_and_say(const void *words, size_t bytes)
{
    int line = socket(target->ai_family, SOCK_STREAM, 0);

    CHECK(line >= 0 && connect(line, target->ai_addr, target->ai_addrlen) == 0);
    send(line, words, bytes, MSG_NOSIGNAL);
    return line;
}

static void is_hung_up_on(const void *words, size_t bytes)
{
    int line = call_and_say(words, bytes);
    char answer;

    CHECK(read(line, &answer, 1) <= 0);
    close(line);
}

static struct tcp_port port_of_target(void)
{
    const union tcp_socket_address *address = (const void *)target->ai_addr;
    struct tcp_port port = {.ip.s6_addr = {[10] = 0xff, [11] = 0xff}, ntohs(address->v4.sin_port)};

    if (target->ai_family == AF_INET6)
        port.ip = address->v6.sin6_addr;
    else
        memcpy(&port.ip.s6_addr[12], &address->v4.sin_addr, sizeof address->v4.sin_addr);
    return port;
}

int main(int argc, char **argv)
{
    struct addrinfo hints = {AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    uint64_t garbage[4096], seed = 1;

    CHECK(argc == 3 && getaddrinfo(argv[1], argv[2], &hints, &target) == 0);
    struct tcp_port port = port_of_target();

    for (size_t i = 0; i < COUNT_OF(garbage); i++)
        garbage[i] = random_next(&seed);
    for (size_t i = 0; i < SILENT_CALLS; i++)
        call_and_say(garbage, i % 2 ? sizeof(struct tcp_handshake) / 2 : 0);
    is_hung_up_on(garbage, sizeof garbage);
    close(call_and_say(garbage, 1));
    for (int rank = 0; rank < 4; rank++) {
        struct {
            struct tcp_handshake handshake;
            uint64_t length, packet[2];
        } call = {tcp_handshake_make(HANDSHAKE_REQUEST, rank, 1, (uint64_t[2]){0}, &port), 16};

        is_hung_up_on(&call, sizeof call);
    }
    puts("no call was answered");
    fflush(stdout);
    pause();
}
