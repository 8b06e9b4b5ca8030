/*
 * The faults that TEST_ADAPTER can inject on rank 1:
 *
 *   broken_queue_pair    one enters the error state in the middle of the traffic
 *   fatal_event          the device reports that it has failed
 *   lost_doorbell        its first READs do not begin until another request is posted
 *   silent_port_loss     its port goes down, and no request completes or fails any more
 *   port_flap            its port goes down and comes back, and nothing completes for 4 s
 *   death_in_connecting  the process is killed when it is about to connect a queue pair
 *   flipped_bit          in a packet that it receives
 *   wrong_job_key        its first connection requests are as if from another job (on all ranks)
 *   stray_datagrams      the first are as long as can be, or of one byte (on all ranks)
 *   no_fork_protection   it is needed, and cannot be had any more (on all ranks)
 *   failed_datagrams     the first that come are reported as too long for their receive
 *   slow_arp             each path is found only at the third attempt, and so is the first address
 *                        through librdmacm (on all ranks)
 *   no_arp               no path is ever found (on all ranks)
 *   arp_lost             addresses resolve, but no queue pair finds its path (on all ranks)
 *   link_down=SECONDS    see outage.h
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

enum { GRH_BYTES = 40, DATAGRAM_MAX = 4096 };

bool adapter_is(const char *trait);

/* For a trait that ends in "=". */
unsigned adapter_number(const char *trait, unsigned otherwise);

/* Whether this is rank 1, and the traffic is well under way. */
bool has_been_injected(const char *trait);

/* The error with which the kernel fails to resolve a path, or 0. `attempts` is for one path. */
int inject_path_error(unsigned *attempts);

/* Those that this rank has sent. */
unsigned inject_datagram_count(void);

/* Returns whether the queue pair is to be broken now. */
bool inject_before_send(const struct ibv_qp *qp, const struct ibv_send_wr *chain);

typedef int send_poster(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **bad);

/* Hands the chain to `post` now, later or never. */
int inject_post_send(send_poster *post, struct ibv_qp *qp, struct ibv_send_wr *chain,
                     struct ibv_send_wr **bad);

/* For a test that is linked with the layer. They are called just before and after the post. */
void inject_around_next_packet(void (*before)(void), void (*after)(void));

void inject_before_connecting(void);
void inject_note_receives(const struct ibv_recv_wr *chain);
void inject_after_receive(const struct ibv_qp *qp, struct ibv_wc *completion);
void inject_before_conn_request(const void *conn_request);

bool inject_delays_completions(void);

/* Returns whether it has made one up. */
bool inject_event(struct ibv_async_event *event);
