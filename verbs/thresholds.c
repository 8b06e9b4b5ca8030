#include "thresholds.h"

#include "base/clock.h"

#include <string.h>

/* Round figures for a ConnectX adapter and one switch, in nanoseconds. */
enum {
    WORK_REQUEST_NS = 100, /* posting one, or the adapter's taking it */
    COMPLETION_NS = 60,    /* polling one, and acting on it */
    EARLY_CTS_NS = 200,    /* the CPU time of both ranks for a CTS and a put */
    LATENCY_NS = 1000,     /* of a CTS; also of fetching a chain and then its first payload */
};

enum { TIMED_COPIES = 4 };

/* More than a first-level cache holds. */
#define TIMED_BYTES_MAX (128 * KIB)

double copy_rate_measure(char *memory, size_t bytes)
{
    size_t half = min_size(bytes / 2, TIMED_BYTES_MAX);
    uint64_t fastest = UINT64_MAX;

    for (int i = 0; i < TIMED_COPIES; i++) {
        uint64_t start = clock_now();

        memcpy(memory + half, memory, half);
        fastest = min_size(fastest, clock_now() - start);
    }
    return (double)half / (double)max_size(fastest, 1);
}

static size_t clamp(double bytes, size_t low, size_t high)
{
    return bytes >= (double)high ? high : max_size((size_t)bytes, low);
}

struct thresholds thresholds_for(unsigned link_megabits, double copy_rate)
{
    double link_rate = link_megabits / 8000.0;
    /* The copy out of a packet reads what the adapter has just written, at a third of the speed. */
    double packet_rate = copy_rate / 4;
    double eager_rate = link_rate < packet_rate ? link_rate : packet_rate;
    /* The slower the link, the more of the copying is hidden behind it. */
    double exposed_rate = packet_rate * packet_rate / eager_rate;

    return (struct thresholds){
        .zcopy_bytes = clamp(COMPLETION_NS * packet_rate, KIB, 2 * KIB),
        .put_bytes = clamp(EARLY_CTS_NS * exposed_rate, 2 * KIB, 8 * KIB),
        .bulk_bytes = clamp(LATENCY_NS * eager_rate, 8 * KIB, 64 * KIB),
        .gather_bytes =
            clamp(WORK_REQUEST_NS * eager_rate, 512, 2 * KIB),
        .batch_bytes = clamp(2 * WORK_REQUEST_NS * link_rate, 2 * KIB, 8 * KIB),
        .backlog_bytes = clamp(LATENCY_NS * link_rate, KIB, MIB),
    };
}
