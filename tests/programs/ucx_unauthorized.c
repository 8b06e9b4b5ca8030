/* Sends each of the first messages twice: once before, as if from another job, and with other data.
 */
#include "check.h"
#include "mocks.h"

#include <string.h>
#include <ucp/api/ucp.h>

enum { COPIES = 4, COPIED_BYTES_MAX = 64 };

static __typeof__(ucp_am_send_nbx) *real_send;

/* The header of an active message begins with the receiver's job key. */
static ucs_status_ptr_t send_twice(ucp_ep_h ep, unsigned id, const void *header,
                                   size_t header_bytes, const void *data, size_t bytes,
                                   const ucp_request_param_t *how)
{
    static char copies[COPIES][COPIED_BYTES_MAX];
    static size_t copied;

    if (copied < COPIES && bytes <= COPIED_BYTES_MAX) {
        char *copy = memcpy(copies[copied++], data, bytes);

        copy[0] ^= 1;
        copy[bytes - 1] ^= 1;
        CHECK(!UCS_PTR_IS_ERR(real_send(ep, id, NULL, 0, copy, bytes, &(ucp_request_param_t){0})));
    }
    return real_send(ep, id, header, header_bytes, data, bytes, how);
}

const struct mock mocks[] = {MOCK(ucp_am_send_nbx, real_send, send_twice){NULL}};
