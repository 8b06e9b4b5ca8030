/*
 * When UCX is used, and with which of its transports. They accept connections from anybody, and
 * anybody can reach a TCP port, so its TCP transport is used only if the user has named it.
 */
#pragma once

#include "transport.h"
#include "ucp_api.h"

/* Comes before UCX is loaded. If the answer is no, `err` says why. */
bool policy_allows_ucx(const struct iface_params *params, struct errmsg *err);

/* Leaves only fast networks, unless the user has named more. Without one, UCX fails to start. */
ucs_status_t policy_restrict(const struct ucp_api *api, const struct settings *settings,
                             ucp_config_t *configuration);

/* How much we may register. UCX needs the rest of the limit for buffers, and hangs without them. */
size_t policy_lockable_bytes(void);
