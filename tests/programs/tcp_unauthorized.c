/*
 * usage: tcp_unauthorized ADDRESS PORT
 *
 * Connects to a rank of the test's own job without its job key: in silence, with garbage, with half
 * a handshake, and with a handshake under another key that a packet follows. It checks that no
 * request is answered, says so, and keeps the silent connections open until it is ended.
 */
#include "check.h"
#include "tcp/handshake.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* More than a rank keeps waiting. */
enum { SILENT_CLIENTS = 100 };

static struct addrinfo *target;

static int connect_and_send(const void *words, size_t bytes)
{
    int client = socket(target->ai_family, SOCK_STREAM, 0);

    CHECK(client >= 0 && connect(client, target->ai_addr, target->ai_addrlen) == 0);
    send(client, words, bytes, MSG_NOSIGNAL);
    return client;
}

static void check_rejected(const void *words, size_t bytes)
{
    int client = connect_and_send(words, bytes);
    char answer;

    CHECK(read(client, &answer, 1) <= 0);
    close(client);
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
    for (size_t i = 0; i < SILENT_CLIENTS; i++)
        connect_and_send(garbage, i % 2 ? sizeof(struct tcp_handshake) / 2 : 0);
    check_rejected(garbage, sizeof garbage);
    close(connect_and_send(garbage, 1));
    for (int rank = 0; rank < 4; rank++) {
        struct {
            struct tcp_handshake handshake;
            uint64_t length, packet[2];
        } request = {tcp_handshake_make(HANDSHAKE_REQUEST, rank, 1, (uint64_t[2]){0}, &port), 16};

        check_rejected(&request, sizeof request);
    }
    puts("no request was answered");
    fflush(stdout);
    pause();
}
