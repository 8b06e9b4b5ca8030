#include "ucp_api.h"

#include <signal.h>
#include <stdlib.h>

#define SYMBOL(name) {#name, offsetof(struct ucp_api, name), .optional = false},

bool load_ucp(struct ucp_api *api, struct errmsg *err)
{
    static const struct library_symbol symbols[] = {UCP_FUNCTIONS(SYMBOL)};
    /* Loading UCX takes these from the program, and a hang-up would no longer end the job. */
    static const int signals[] = {SIGHUP, SIGILL, SIGSEGV, SIGBUS, SIGFPE};
    struct sigaction programs[COUNT_OF(signals)];
    bool may_keep_them = getenv("UCX_HANDLE_ERRORS") || getenv("UCX_DEBUG_SIGNO");

    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], NULL, &programs[i]);
    bool is_loaded = library_load("libucp.so.0", symbols, COUNT_OF(symbols), api, err);

    for (size_t i = 0; !may_keep_them && i < COUNT_OF(signals); i++)
        sigaction(signals[i], &programs[i], NULL);
    if (!is_loaded)
        library_append_remedy(err, "install UCX 1.13 or later, or put it on the library path");
    return is_loaded;
}
