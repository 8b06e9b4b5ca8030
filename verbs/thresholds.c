#include "thresholds.h"

#include "base/clock.h"

#include <string.h>

/* Round figures for a ConnectX adapter and one switch, in nanoseconds. */
#define WORK_REQUEST_NS 100.0 /* posting one, or the adapter's taking it */
#define COMPLETION_NS 60.0    /* polling one, and acting on it */
#define EARLY_CTS_NS 200.0    /* the CPU time of both ranks for a CTS and a put */
#define CTS_LATENCY_NS 1000.0
#define FETCH_NS 1000.0 /* from posting a chain until its first payload is on the wire */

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

static double slower_of(double a, double b)
{
    return a < b ? a : b;
}

/* The rate at which copies seem to go: the slower the link, the more of them is hidden behind it.
 */
static double apparent_rate(double copy_rate, double link_rate)
{
    return copy_rate * copy_rate / slower_of(copy_rate, link_rate);
}

struct thresholds thresholds_for(unsigned link_megabits, double copy_rate)
{
    double link_rate = (double)max_size(link_megabits, 1) / 8000.0;
    /* A packet's lines were last used by the adapter, which makes the copies in and out slow. */
    double one_copy_rate = copy_rate / 3, two_copy_rate = copy_rate / 4;

    return (struct thresholds){
        .zcopy_bytes = clamp(COMPLETION_NS * two_copy_rate, KIB, 1536),
        .put_bytes =
            clamp(EARLY_CTS_NS * apparent_rate(two_copy_rate, link_rate), 2 * KIB, 8 * KIB),
        .bulk_bytes = clamp((CTS_LATENCY_NS + FETCH_NS) * apparent_rate(one_copy_rate, link_rate),
                            8 * KIB, 64 * KIB),
        .gather_bytes = clamp(WORK_REQUEST_NS * slower_of(two_copy_rate, link_rate), 512, 2 * KIB),
        .batch_bytes = clamp(2 * WORK_REQUEST_NS * link_rate, 2 * KIB, 8 * KIB),
        .backlog_bytes = clamp(FETCH_NS * link_rate, KIB, MIB),
    };
}
