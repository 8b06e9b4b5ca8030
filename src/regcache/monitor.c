#include "regcache/monitor.h"

#include "sys/descriptor.h"
#include "sys/mappings.h"
#include "sys/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Of Linux 5.7 and 5.11, for builds on older systems. */
#ifndef UFFDIO_WRITEPROTECT
#define UFFDIO_WRITEPROTECT _IOWR(UFFDIO, 0x06, uint64_t[3])
#endif
#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

static int uffd = -1, stop_fd = -1;
static pthread_t thread;
static void (*event_callback)(void);

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct monitor_event queue[MONITOR_EVENTS_MAX];
static size_t queue_length;

atomic_bool monitor_has_read;

/* ---- The thread ---- */

static struct monitor_event event_of(const struct uffd_msg *message)
{
    if (message->event == UFFD_EVENT_REMAP)
        return (struct monitor_event){
            {message->arg.remap.from, message->arg.remap.from + message->arg.remap.len}};
    return (struct monitor_event){{message->arg.remove.start, message->arg.remove.end},
                                  message->event == UFFD_EVENT_REMOVE};
}

static void enqueue(struct monitor_event event)
{
    struct monitor_event *last = &queue[MONITOR_EVENTS_MAX - 1];

    if (queue_length < MONITOR_EVENTS_MAX)
        queue[queue_length++] = event;
    else
        *last = (struct monitor_event){interval_hull(last->pages, event.pages), true};
}

/* The read unblocks the thread that caused the event, so the flag and the mutex come first. */
static void read_event(void)
{
    struct uffd_msg message;

    pthread_mutex_lock(&mutex);
    atomic_store_explicit(&monitor_has_read, true, memory_order_seq_cst);
    event_callback();
    if (read(uffd, &message, sizeof message) == sizeof message)
        enqueue(event_of(&message));
    pthread_mutex_unlock(&mutex);
}

/* It closes the descriptor itself, because a thread's exit discards its stack. */
static void *run(UNUSED void *argument)
{
    struct pollfd sources[] = {{uffd, POLLIN}, {stop_fd, POLLIN}};

    prctl(PR_SET_NAME, "qmp-monitor");
    while (poll(sources, COUNT_OF(sources), -1) < 0 ||
           (sources[0].revents == POLLIN && !sources[1].revents))
        read_event();
    if (!(sources[0].revents & POLLNVAL))
        close(uffd);
    return NULL;
}

/* ---- Opening and closing ---- */

/* A kernel that has the flag lets only a privileged process go without it. */
static bool open_descriptors(void)
{
    struct uffdio_api api = {UFFD_API, UFFD_FEATURE_PAGEFAULT_FLAG_WP | UFFD_FEATURE_EVENT_REMOVE |
                                           UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMAP};
    long flags = O_CLOEXEC | O_NONBLOCK;

    uffd = (int)syscall(SYS_userfaultfd, flags | UFFD_USER_MODE_ONLY);
    if (uffd < 0 && errno == EINVAL)
        uffd = (int)syscall(SYS_userfaultfd, flags);
    return uffd >= 0 && ioctl(uffd, UFFDIO_API, &api) == 0 &&
           (stop_fd = eventfd(0, EFD_CLOEXEC)) >= 0;
}

void monitor_disown(void)
{
    if (uffd >= 0)
        close(uffd);
    if (stop_fd >= 0)
        close(stop_fd);
    uffd = stop_fd = -1;
}

bool monitor_open(void (*on_event)(void), struct errmsg *err)
{
    unsigned held = standard_streams_hold();
    int error = open_descriptors() ? 0 : errno;

    standard_streams_release(held);
    event_callback = on_event;
    if (!error && !(error = thread_start(&thread, run, NULL)))
        return true;
    monitor_disown();
    return errmsg_set(err, "userfaultfd cannot be used: %s", strerror(error));
}

/*
 * Closing would be enough, but for a child of a bare clone that still has the descriptor. Watching
 * a mapping fails if it is another userfaultfd's.
 */
static void unwatch_all(void)
{
    struct mappings all;
    struct mapping each;

    if (!mappings_open(&all))
        return;
    while (mappings_next(&all, &each)) {
        struct uffdio_register request = {{each.start, each.end - each.start},
                                          UFFDIO_REGISTER_MODE_WP};

        if (each.name[0] != '/' && ioctl(uffd, UFFDIO_REGISTER, &request) == 0)
            ioctl(uffd, UFFDIO_UNREGISTER, &request.range);
    }
    mappings_close(&all);
}

void monitor_close(void)
{
    if (uffd < 0)
        return;
    unwatch_all();
    eventfd_write(stop_fd, 1);
    pthread_join(thread, NULL);
    close(stop_fd);
    uffd = stop_fd = -1;
    queue_length = 0;
    atomic_store_explicit(&monitor_has_read, false, memory_order_seq_cst);
}

/* ---- Watching ---- */

/* The mappings in which `buffer` lies. */
static bool find_mappings(struct interval buffer, struct interval *found, struct errmsg *err)
{
    struct mappings all;
    struct mapping each;

    *found = (struct interval){buffer.start, buffer.start};
    if (!mappings_open(&all))
        return errmsg_set(err, "the list of mappings in /proc cannot be read: %s", strerror(errno));
    while (found->end < buffer.end && mappings_next(&all, &each) && each.start <= found->end) {
        if (each.end <= found->end)
            continue;
        if (!each.is_private_anonymous)
            break;
        *found = interval_hull(*found, (struct interval){each.start, each.end});
    }
    mappings_close(&all);
    return found->end >= buffer.end ||
           errmsg_set(err, "the buffer is read-only, shared or part of a file");
}

/*
 * Whole mappings are watched: a part would become a mapping of its own, and then the program's
 * mremap would fail. No page is ever write-protected, so this mode brings no faults.
 *
 * Other threads may change what lies around the buffer at any time. But a mapping is watched all or
 * not at all, so the second reading of the mappings shows what is watched.
 */
bool monitor_watch(struct interval buffer, struct interval *surroundings, struct errmsg *err)
{
    struct interval found;

    if (!find_mappings(buffer, &found, err))
        return false;
    struct uffdio_register request = {{found.start, found.end - found.start},
                                      UFFDIO_REGISTER_MODE_WP};

    if (ioctl(uffd, UFFDIO_REGISTER, &request) != 0)
        return errmsg_set(err, "userfaultfd cannot watch the buffer: %s", strerror(errno));
    if (!interval_covers(buffer, *surroundings) && !find_mappings(buffer, &found, err))
        return false;
    *surroundings = (struct interval){max_size(surroundings->start, found.start),
                                      min_size(surroundings->end, found.end)};
    return true;
}

/* From before a change until its event is read, the kernel answers EAGAIN, even for no pages. */
bool monitor_is_up_to_date(void)
{
    uint64_t no_pages[3] = {0};

    return ioctl(uffd, UFFDIO_WRITEPROTECT, no_pages) != 0 && errno == EINVAL;
}

size_t monitor_take_events(struct monitor_event events[MONITOR_EVENTS_MAX])
{
    pthread_mutex_lock(&mutex);
    size_t count = queue_length;

    memcpy(events, queue, count * sizeof *events);
    queue_length = 0;
    atomic_store_explicit(&monitor_has_read, false, memory_order_seq_cst);
    pthread_mutex_unlock(&mutex);
    return count;
}
