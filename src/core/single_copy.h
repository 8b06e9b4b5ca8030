/*
 * A receive in private memory may have the kernel copy from its sender's private memory, where the
 * ring would take two copies. Whether the kernel allows that is found by trying, and a receive that
 * is turned down invites its sender as any other does.
 */
#pragma once

#include "core/announcement.h"

/* For a receive that has accepted the offer. False if the data had better come through the ring. */
bool single_copy_begin(struct message *receive, const struct announcement *offer);

/* Copies some of what is due from this peer; false if there is nothing. */
bool single_copies_advance(struct peer *peer);
