/* The cache and its monitor, over an interface that only counts. */
#include "regcache/regcache.h"
#include "base/counters.h"
#include "check.h"
#include "pages.h"
#include "regcache/discards.h"
#include "regcache/history.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNIT (64 * KIB)

enum { UNITS = 64, USERS = 24 };

/* Each unit of the memory has a number that grows when its pages are replaced. */
static char *memory;
static unsigned generations[UNITS];

struct pinned {
    struct region base;
    size_t bytes;
    unsigned access, generations[UNITS];
};

static size_t pinned_bytes, pinned_limit, registrations;

static struct region *pin(struct iface *owner, const struct memory_range *range, unsigned access)
{
    if (pinned_bytes + range->bytes > pinned_limit)
        return NULL;
    struct pinned *pinned = test_allocate(sizeof *pinned);

    *pinned = (struct pinned){{owner, range->start}, range->bytes, access};
    for (size_t i = 0; i < UNITS; i++)
        pinned->generations[i] = generations[i];
    pinned_bytes += range->bytes;
    registrations++;
    return &pinned->base;
}

static void unpin(struct region *region)
{
    struct pinned *pinned = container_of(region, struct pinned, base);

    pinned_bytes -= pinned->bytes;
    free(pinned);
}

static const struct transport transport = {.register_memory = pin, .deregister_memory = unpin};
static struct iface iface = {&transport};

static struct user {
    struct regcache_user base;
    size_t first, count; /* of units */
    struct region *region;
    unsigned access;
    bool is_busy, has_gaps;
} users[USERS];

static bool is_busy(const struct regcache_user *user)
{
    return container_of(user, const struct user, base)->is_busy;
}

static void revoke_region(struct regcache_user *user)
{
    CHECK(!is_busy(user));
    regcache_release(user);
    container_of(user, struct user, base)->region = NULL;
}

static sem_t is_held, may_go_on;
static atomic_bool holds_monitor;

static void on_work(void)
{
    if (!atomic_exchange(&holds_monitor, false))
        return;
    sem_post(&is_held);
    sem_wait(&may_go_on);
}

static void on_register_failure(UNUSED const struct iface *same)
{
}

static void on_no_monitor(const char *cause)
{
    test_fail(__FILE__, __LINE__, "%s", cause);
}

static void begin(size_t limit, size_t unused_limit)
{
    static const struct regcache_hooks hooks = {is_busy, revoke_region, on_work,
                                                on_register_failure, on_no_monitor};

    memory = pages_map_apart(UNITS * UNIT);
    pinned_limit = limit;
    registrations = 0;
    regcache_open(&hooks, unused_limit);
}

static void release(struct user *user)
{
    user->is_busy = false;
    if (user->region)
        revoke_region(&user->base);
}

static void end(void)
{
    for (size_t i = 0; i < USERS; i++)
        release(&users[i]);
    regcache_close();
    CHECK_EQUAL(pinned_bytes, 0);
    CHECK_EQUAL(counters[COUNTER_CACHE_PINNED_BYTES], 0);
    pages_unmap_apart(memory, UNITS * UNIT);
}

static struct interval pages_of(const struct user *user)
{
    return (struct interval){(uintptr_t)memory + user->first * UNIT,
                             (uintptr_t)memory + (user->first + user->count) * UNIT};
}

static void declare(struct user *user, size_t first, size_t count, unsigned access)
{
    release(user);
    *user = (struct user){.first = first, .count = count, .access = access};
    regcache_expect(pages_of(user), access);
}

static void start(struct user *user, bool is_persistent)
{
    struct regcache_params request = {
        &iface, pages_of(user), user->access, user->count * UNIT, is_persistent, !user->has_gaps};

    CHECK(regcache_validate());
    if (user->region)
        regcache_touch(&user->base);
    else
        user->region = regcache_acquire(&user->base, &request);
    if (!user->region)
        return;
    const struct pinned *pinned = container_of(user->region, struct pinned, base);
    uintptr_t low = (uintptr_t)pinned->base.start;

    CHECK(interval_covers((struct interval){low, low + pinned->bytes}, request.pages));
    CHECK_EQUAL(pinned->access & user->access, user->access);
    for (size_t i = user->first; i < user->first + user->count; i++)
        CHECK_EQUAL(pinned->generations[i], generations[i]);
}

static void replace_unless_busy(size_t unit, enum replacement how)
{
    for (size_t i = 0; i < USERS; i++)
        if (users[i].is_busy && unit - users[i].first < users[i].count)
            return;
    pages_replace(memory + unit * UNIT, UNIT, how);
    generations[unit]++;
}

static void take_random_step(uint64_t *rng)
{
    struct user *user = &users[random_below(rng, USERS)];
    size_t kind = random_below(rng, 20), count = 1 + random_below(rng, 4);

    if (kind == 0) {
        for (size_t events = random_below(rng, 20) ? 1 : 2 * MONITOR_EVENTS_MAX; events; events--)
            replace_unless_busy(random_below(rng, UNITS),
                                (enum replacement)random_below(rng, REPLACEMENTS));
    } else if (user->is_busy) {
        user->is_busy = false;
    } else if (kind < 4 || !user->count) {
        declare(user, random_below(rng, UNITS - count), count, 1 + (unsigned)random_below(rng, 7));
    } else {
        start(user, kind < 10);
        user->is_busy = kind % 3 == 0;
    }
}

TEST(no_user_ever_gets_a_stale_page_or_lacks_a_right)
{
    for (uint64_t seed = 0; seed < 4; seed++) {
        uint64_t rng = seed;

        test_context("seed %d", (int)seed);
        begin(seed % 2 ? SIZE_MAX : 20 * UNIT, seed / 2 ? 100 * UNIT : 8 * UNIT);
        for (int step = 0; step < 2500; step++) {
            take_random_step(&rng);
            CHECK_EQUAL(counters[COUNTER_CACHE_PINNED_BYTES], pinned_bytes);
        }
        CHECK(registrations > 50);
        end();
    }
}

TEST(buffers_in_use_that_exceed_the_lock_limit_do_not_evict_one_another)
{
    begin(4 * UNIT, MIB);
    for (size_t i = 0; i < 8; i++)
        declare(&users[i], 8 * i, 1, ACCESS_ALL);
    for (size_t i = 0; i < 8 * (size_t)2000; i++)
        start(&users[i % 8], i / 8 == 1);
    CHECK_EQUAL(registrations, 4);
    /* Once the first four lie idle, the others take over. */
    for (size_t i = 0; i < 4 * (size_t)20000; i++)
        start(&users[4 + i % 4], false);
    CHECK_EQUAL(registrations, 8);
    end();
}

static void discard(size_t unit)
{
    declare(&users[0], unit, 1, ACCESS_ALL);
    start(&users[0], true);
    replace_unless_busy(unit, DISCARD);
    CHECK(regcache_validate() && !pinned_bytes);
}

TEST(pages_whose_discard_may_be_to_come_are_registered_only_once_a_start_has_used_them)
{
    begin(SIZE_MAX, 4 * MIB);
    discard(9);
    for (size_t i = 1; i <= 4; i++)
        declare(&users[i], 6 + i, 1, ACCESS_ALL);
    declare(&users[5], 8, 3, ACCESS_ALL);
    users[5].has_gaps = true;
    start(&users[5], true);
    CHECK_EQUAL(pinned_bytes, 0);
    start(&users[1], true);
    CHECK_EQUAL(pinned_bytes, 2 * UNIT);
    start(&users[3], false);
    start(&users[5], true);
    CHECK(users[5].region);
    end();
}

TEST(discards_elsewhere_do_not_keep_buffers_from_sharing_a_registration)
{
    begin(SIZE_MAX, 4 * MIB);
    discard(0);
    discard(UNITS - 1);
    registrations = 0;
    for (size_t i = 1; i < USERS; i++)
        declare(&users[i], 8 + i, 1, ACCESS_ALL);
    for (size_t i = 1; i < USERS; i++)
        start(&users[i], true);
    CHECK_EQUAL(registrations, 1);
    end();
}

TEST(no_discard_is_forgotten_however_many_there_are)
{
    enum { PAGES = 2000 };
    static bool is_pending[PAGES];
    uint64_t rng = 1;

    for (int step = 0; step < 5000; step++) {
        size_t first = random_below(&rng, PAGES - 8), end = first + 1 + random_below(&rng, 8);
        struct interval probe = {first, end}, around = {0, PAGES};
        bool adds = random_below(&rng, 2);

        if (discards_avoid(probe, &around))
            CHECK(!memchr(is_pending + around.start, true, around.end - around.start));
        CHECK(interval_covers(around, probe));
        (adds ? discards_add : discards_remove)(probe);
        memset(is_pending + first, adds, end - first);
    }
    discards_remove((struct interval){0, PAGES});
}

TEST(a_face_does_not_take_along_what_was_declared_there_long_ago)
{
    begin(SIZE_MAX, 4 * MIB);
    declare(&users[0], 0, UNITS, ACCESS_ALL);
    regcache_expect_no_more(pages_of(&users[0]));
    declare(&users[0], 5, 1, ACCESS_ALL);
    start(&users[0], true);
    CHECK_EQUAL(pinned_bytes, UNIT);
    end();
}

/* The child of a bare fork keeps the monitor's descriptor open. */
TEST(nothing_waits_for_the_monitor_once_it_is_closed)
{
    begin(SIZE_MAX, MIB);
    declare(&users[0], 0, 1, ACCESS_ALL);
    start(&users[0], true);
    pid_t child = (pid_t)syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L);

    if (child == 0) {
        syscall(SYS_nanosleep, &(struct timespec){20}, NULL);
        syscall(SYS_exit, 0L);
    }
    end();
    int status;

    CHECK(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status));
}

static void *unmap_first_unit(UNUSED void *argument)
{
    CHECK(munmap(memory, UNIT) == 0);
    return NULL;
}

TEST(the_cache_is_unsure_while_an_event_has_not_been_read)
{
    pthread_t thread;

    begin(SIZE_MAX, MIB);
    declare(&users[0], 0, 1, ACCESS_ALL);
    start(&users[0], true);
    CHECK(users[0].region && sem_init(&is_held, 0, 0) == 0 && sem_init(&may_go_on, 0, 0) == 0);
    atomic_store(&holds_monitor, true);
    CHECK(pthread_create(&thread, NULL, unmap_first_unit, NULL) == 0);
    sem_wait(&is_held);
    CHECK(!monitor_is_up_to_date());
    sem_post(&may_go_on);
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK(regcache_validate() && !users[0].region && !pinned_bytes);
    end();
}

TEST(the_history_joins_close_buffers_and_stays_bounded)
{
    struct interval first = {16 * MIB, 17 * MIB}, beyond_gap = {19 * MIB, 20 * MIB};

    history_note(first, ACCESS_REMOTE_READ);
    CHECK_EQUAL(history_note(beyond_gap, ACCESS_REMOTE_WRITE)->pages.start, beyond_gap.start);
    const struct area *all =
        history_note((struct interval){17 * MIB, 18 * MIB}, ACCESS_LOCAL_WRITE);

    CHECK(all->pages.start == first.start && all->pages.end == beyond_gap.end);
    CHECK_EQUAL(all->access, ACCESS_ALL);
    for (uintptr_t start = 32 * MIB; start < 5000 * MIB; start += MIB)
        CHECK_EQUAL(history_note((struct interval){start, start + UNIT}, 0)->pages.start, start);
    history_forget((struct interval){0, UINTPTR_MAX});
    CHECK_EQUAL(history_note(first, 0)->pages.end, first.end);
    history_forget(first);
}
