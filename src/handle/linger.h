/*
 * Overlap without a thread. If a send and its receive start at about the same time, the RTS and the
 * CTS cross, and only the sender can launch the data. So a start polls for the missing CTS frames,
 * for about a round trip. A receive that starts later than that finds the RTS, and gets the data.
 */
#pragma once

/* These come first and last in the start of a handle with REQUEST_RDMA. */
void linger_begin(void);
void linger_end(void);
