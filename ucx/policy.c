#include "policy.h"

#include "sys/fabric.h"

#include <stdio.h>
#include <stdlib.h>

/* With less, UCX starts, and then tries for ever to register its buffers. It takes about 40 MiB. */
#define LOCKED_BYTES_NEEDED (64 * MIB)

/* UCX_TLS is "all", a list of transports, or after ^ a list of those to leave out. */
static const char *listed_transports(void)
{
    const char *list = getenv("UCX_TLS");

    return list && *list && !parse_is_word(list, "all") ? list : NULL;
}

static bool is_tcp_named(const struct settings *settings)
{
    const char *list = listed_transports();
    char item[32];

    if (settings->transport != SETTING_AUTO &&
        settings_allow_transport(settings, transport_with(TRANSPORT_FOR_OTHER_FABRICS)))
        return true;
    if (list && *list == '^')
        return false;
    while (list)
        if (parse_next_item(&list, ",", item, sizeof item) &&
            parse_is_word(item + (*item == '\\'), "tcp"))
            return true;
    return false;
}

bool policy_allows_ucx(const struct iface_params *params, struct errmsg *err)
{
    char device[FABRIC_NAME_BYTES];

    if (is_tcp_named(params->settings))
        return true;
    if (params->has_native_ports || !fabric_find_device("infiniband,gni", device))
        return errmsg_set(err, "unless QMP_TRANSPORT names it, it is used only for a fabric that "
                               "it can drive and verbs cannot");
    size_t limit = lock_limit_raise();

    return limit >= LOCKED_BYTES_NEEDED ||
           errmsg_set(err,
                      "it needs %zu MiB of locked memory for %s, and the memory-lock limit is %zu "
                      "KiB. %s",
                      LOCKED_BYTES_NEEDED / MIB, device, limit / KIB, how_to_raise_lock_limit);
}

size_t policy_lockable_bytes(void)
{
    char device[FABRIC_NAME_BYTES];
    size_t limit = fabric_find_device("infiniband,gni", device) ? lock_limit_raise() : SIZE_MAX;

    return limit - min_size(limit / 4 * 3, 2 * LOCKED_BYTES_NEEDED);
}

static ucs_status_t leave_out_tcp(const struct ucp_api *api, ucp_config_t *configuration)
{
    const char *list = listed_transports();
    char *longer;

    if (list && *list != '^')
        return UCS_OK;
    if (asprintf(&longer, "^tcp%s%s", list ? "," : "", list ? list + 1 : "") < 0)
        return UCS_ERR_NO_MEMORY;
    ucs_status_t status = api->ucp_config_modify(configuration, "TLS", longer);

    free(longer);
    return status;
}

ucs_status_t policy_restrict(const struct ucp_api *api, const struct settings *settings,
                             ucp_config_t *configuration)
{
    if (is_tcp_named(settings))
        return UCS_OK;
    ucs_status_t status = leave_out_tcp(api, configuration);

    if (status == UCS_OK)
        status = api->ucp_config_modify(configuration, "SHM_DEVICES", "");
    if (status == UCS_OK)
        status = api->ucp_config_modify(configuration, "SELF_DEVICES", "");
    if (status == UCS_OK && settings->gpu_direct != 1)
        status = api->ucp_config_modify(configuration, "ACC_DEVICES", "");
    return status;
}
