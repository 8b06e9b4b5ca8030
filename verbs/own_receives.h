/*
 * For an adapter that has no shared receive queue. Each queue pair then has a receive of its own
 * for every credit, and takes a spare slot for each one that is consumed. With a shared queue, the
 * last two functions do nothing.
 */
#pragma once

#include "state.h"

/* Slots that are in no queue. */
void own_receives_add_spare(struct verbs *verbs, struct ibv_recv_wr *chain);

bool own_receives_post(struct verbs_conn *conn, uint32_t count);

/* The queue pair has been reset, which drops its receives without completions. */
void own_receives_reclaim(struct verbs_conn *conn);
