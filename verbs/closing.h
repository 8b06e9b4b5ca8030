/* Ends a connection without losing a packet, and without the peer's processor; see gate.h. */
#pragma once

#include "state.h"

/* For one that is confirmed or up. It takes nothing new from now on. */
void closing_begin(struct verbs_conn *conn);

/* Takes the next step, whichever side is closing, and releases the connection after the last. */
bool closing_advance(struct verbs_conn *conn);

/* The peer's queue pair no longer answers. Returns whether that is part of an orderly end. */
bool closing_on_peer_gone(struct verbs_conn *conn);
