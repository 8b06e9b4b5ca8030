#include "regcache/regcache.h"

#include "base/counters.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/slab.h"
#include "regcache/discards.h"
#include "regcache/history.h"
#include "sys/seccomp.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define MALLOC_KEEPS_MAX (32 * MIB)

enum {
    ENTRIES_MAX = 4096,
    /* An entry that has users is evicted only if so many uses of others have passed it by. Without
     * that, a set of buffers that exceeds the lock limit would be registered again at every start.
     */
    USES_UNTIL_COLD = 2 * ENTRIES_MAX,
    FAILURES_MAX = 10,
    PINNED_PER_DECLARED_BYTE_MAX = 8,
};

static const struct regcache_hooks *hooks;
static enum { CLOSED, UNWATCHED, WATCHED } state;
static struct errmsg no_monitor_reason; /* as far as init can tell */
static size_t unused_bytes, unused_limit;
static uint64_t uses;

/* By address. None covers another, so they are in the order of their ends too. */
static struct regcache_entry *entries[ENTRIES_MAX];
static size_t entry_count;
static struct slab records = SLAB_OF(struct regcache_entry);

/* The least recently used first. */
static struct list used = LIST_EMPTY_AT(used), unused = LIST_EMPTY_AT(unused);
static struct list retired = LIST_EMPTY_AT(retired);

atomic_bool regcache_has_retired;

static size_t length_of(struct interval pages)
{
    return pages.end - pages.start;
}

static struct regcache_entry *entry_of(struct list *node)
{
    return container_of(node, struct regcache_entry, node);
}

/* The index of the first entry that ends at or above `end`. */
static size_t first_reaching(uintptr_t end)
{
    size_t low = 0, high = entry_count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (entries[middle]->pages.end < end)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct regcache_entry *find_covering(struct interval pages)
{
    size_t place = first_reaching(pages.end);

    return place < entry_count && interval_covers(entries[place]->pages, pages) ? entries[place]
                                                                                : NULL;
}

static inline struct regcache_entry *find_serving(struct interval pages, unsigned access)
{
    struct regcache_entry *entry = find_covering(pages);

    return entry && !(access & ~entry->access) ? entry : NULL;
}

/* The entries that `pages` covers start at this index. */
static size_t first_from(struct interval pages)
{
    size_t place = first_reaching(pages.start + 1);

    while (place < entry_count && entries[place]->pages.start < pages.start)
        place++;
    return place;
}

static bool covers_entry(struct interval pages, size_t place)
{
    return place < entry_count && interval_covers(pages, entries[place]->pages);
}

/* ---- Leaving the cache ---- */

static void destroy(struct regcache_entry *entry)
{
    counter_add(COUNTER_CACHE_PINNED_BYTES,
                -(region_set_clear(&entry->regions) * length_of(entry->pages)));
    slab_give(&records, entry);
}

/* For a retired entry, which is destroyed if that leaves no user. */
static void revoke_idle_users(struct regcache_entry *entry)
{
    list_for_each_safe(node, &entry->users) {
        struct regcache_user *user = container_of(node, struct regcache_user, node);

        if (!hooks->is_busy(user))
            hooks->revoke(user);
    }
    if (list_is_empty(&entry->users)) {
        list_remove(&entry->node);
        destroy(entry);
    }
    atomic_store_explicit(&regcache_has_retired, !list_is_empty(&retired), memory_order_relaxed);
}

static void retire(struct regcache_entry *entry)
{
    size_t place = first_reaching(entry->pages.end);

    assert(place < entry_count && entries[place] == entry);
    memmove(&entries[place], &entries[place + 1],
            (--entry_count - place) * sizeof(struct regcache_entry *));
    if (list_is_empty(&entry->users))
        unused_bytes -= length_of(entry->pages);
    entry->is_retired = true;
    list_remove(&entry->node);
    list_append(&retired, &entry->node);
    revoke_idle_users(entry);
    if (regcache_has_work())
        hooks->on_work();
}

/* Returns the length of the entry, or 0 if none can be spared. */
static size_t evict_one(void)
{
    struct regcache_entry *victim = NULL;

    if (!list_is_empty(&unused))
        victim = entry_of(unused.next);
    else if (!list_is_empty(&used) && uses - entry_of(used.next)->last_use > USES_UNTIL_COLD)
        victim = entry_of(used.next);
    if (!victim)
        return 0;
    size_t bytes = length_of(victim->pages);

    counter_add(COUNTER_CACHE_EVICTIONS, 1);
    retire(victim);
    return bytes;
}

static void invalidate(struct monitor_event event)
{
    size_t place = first_reaching(event.pages.start + 1);

    while (place < entry_count && intervals_overlap(entries[place]->pages, event.pages)) {
        counter_add(COUNTER_CACHE_INVALIDATIONS, 1);
        retire(entries[place]);
    }
    history_forget(event.pages);
    (event.is_discard ? discards_add : discards_remove)(event.pages);
}

void regcache_progress(void)
{
    struct monitor_event events[MONITOR_EVENTS_MAX];
    size_t count = monitor_has_events() ? monitor_take_events(events) : 0;

    list_for_each_safe(node, &retired)
        revoke_idle_users(entry_of(node));
    for (size_t i = 0; i < count; i++)
        invalidate(events[i]);
}

bool regcache_validate(void)
{
    bool is_sure = !entry_count || monitor_is_up_to_date();

    if (regcache_has_work())
        regcache_progress();
    return is_sure;
}

void regcache_release(struct regcache_user *user)
{
    struct regcache_entry *entry = user->entry;

    list_remove(&user->node);
    user->entry = NULL;
    if (!list_is_empty(&entry->users) || entry->is_retired)
        return;
    list_remove(&entry->node);
    list_append(&unused, &entry->node);
    unused_bytes += length_of(entry->pages);
    while (unused_bytes > unused_limit)
        evict_one();
}

/* ---- Entering it ---- */

struct region *regcache_register_or_evict(struct iface *iface, const struct memory_range *range,
                                          unsigned access)
{
    struct region *region = iface->transport->register_memory(iface, range, access);
    size_t freed = 0;

    if (region)
        return region;
    for (size_t bytes = 1; bytes && freed < range->bytes; freed += bytes)
        bytes = evict_one();
    return freed ? iface->transport->register_memory(iface, range, access) : NULL;
}

/*
 * libibverbs may keep what it registers from a forked child. That protects nothing on a kernel that
 * copies pinned pages at a fork, and no interface takes private memory on any other.
 */
struct region *regcache_region(struct regcache_entry *entry, struct iface *iface)
{
    struct memory_range range = {(char *)entry->pages.start, length_of(entry->pages), MEMORY_HOST,
                                 .file = -1};
    struct region *region = region_set_find(&entry->regions, iface);

    if (likely(region) || !region_set_is_due(&entry->regions, iface))
        return region;
    region = regcache_register_or_evict(iface, &range, entry->access);
    region_set_note(&entry->regions, iface, region);
    if (region) {
        madvise(range.start, range.bytes, MADV_DOFORK);
        counter_add(COUNTER_CACHE_PINNED_BYTES, range.bytes);
    }
    return region;
}

/* It takes the place, and the rights, of the entries that it covers or that lack a right for it. */
static struct regcache_entry *create(struct iface *iface, struct interval pages, unsigned access)
{
    const struct regcache_entry *covering = find_covering(pages);
    struct regcache_entry *entry = slab_take(&records);

    if (!entry) {
        errmsg_set(&iface->err, "out of memory");
        return NULL;
    }
    if (covering)
        pages = covering->pages;
    for (size_t i = first_from(pages); covers_entry(pages, i); i++)
        access |= entries[i]->access;
    *entry = (struct regcache_entry){pages, access};
    if (!regcache_region(entry, iface)) {
        destroy(entry);
        return NULL;
    }
    size_t place = first_from(pages);

    while (covers_entry(pages, place))
        retire(entries[place]);
    memmove(&entries[place + 1], &entries[place],
            (entry_count++ - place) * sizeof(struct regcache_entry *));
    entries[place] = entry;
    list_init(&entry->users);
    list_append(&unused, &entry->node);
    unused_bytes += length_of(pages);
    return entry;
}

/*
 * In bytes that could be copied in the same time. Pinning a page takes about half as long as
 * copying it, and the calls to the kernel and the adapter take some 50 microseconds.
 */
static int64_t cost_of_registering(struct interval pages)
{
    return (int64_t)(512 * KIB + length_of(pages) / 2);
}

/*
 * A program that allocates its buffers for each exchange would have glibc give their pages back
 * each time, and no registration could last. glibc keeps twice the longest block that it has seen
 * freed, unless the user has set its thresholds; mallopt would override those, and end that
 * adaptation.
 */
static void let_malloc_keep(struct interval pages)
{
    void *volatile block = heap_allocate_lines(min_size(length_of(pages), MALLOC_KEEPS_MAX / 2));

    free(block);
}

/* Started on first use, since many jobs never need its thread. */
static bool start_monitor(void)
{
    if (state != UNWATCHED)
        return state == WATCHED;
    state = !no_monitor_reason.text[0] && monitor_open(hooks->on_work, &no_monitor_reason) ? WATCHED
                                                                                           : CLOSED;
    if (state == CLOSED)
        hooks->on_no_monitor(no_monitor_reason.text);
    return state == WATCHED;
}

/* Falls back on the buffer alone if `pages` is more. */
static struct regcache_entry *watch_and_create(const struct regcache_params *params,
                                               struct area *area, struct interval pages)
{
    struct regcache_entry *entry = NULL;
    struct errmsg cause;

    if (!monitor_watch(params->pages, &pages, &cause)) {
        log_detail(2, "a message of %zu bytes is copied: %s", params->bytes, cause.text);
        return NULL;
    }
    if (!interval_covers(params->pages, pages)) {
        entry = create(params->iface, pages, area->access);
        area->is_too_large = !entry;
    }
    if (!entry && !(entry = create(params->iface, params->pages, params->access)))
        hooks->on_register_failure(params->iface);
    return entry;
}

/* As much of the buffer's area as is safe to pin; false if not even the buffer is. */
static bool choose_pages(const struct regcache_params *params, const struct area *area,
                         struct interval *pages)
{
    bool is_whole = !area->is_too_large && length_of(area->pages) <= unused_limit;

    *pages = is_whole ? area->pages : params->pages;
    if (params->uses_every_page)
        discards_remove(params->pages);
    return discards_avoid(params->pages, pages) || params->uses_every_page;
}

/*
 * Registers once the copies have cost as much as that does, so that no pattern of use pays more
 * than twice the least. A persistent buffer need not wait. The first time, its whole area is
 * registered, if that is still in use.
 */
static struct regcache_entry *register_if_it_pays(const struct regcache_params *params)
{
    struct area *area = history_note(params->pages, params->access);
    struct interval pages;

    if (!choose_pages(params, area, &pages))
        return NULL;
    area->copied_bytes += (int64_t)params->bytes;
    if (area->copied_bytes < cost_of_registering(pages)) {
        if (!params->is_persistent)
            return NULL;
        if (area->was_registered ||
            length_of(pages) / PINNED_PER_DECLARED_BYTE_MAX > area->declared_bytes)
            pages = params->pages;
    }
    if (!params->is_persistent && !area->was_registered)
        let_malloc_keep(pages);
    if (!start_monitor() || (entry_count == ENTRIES_MAX && !evict_one()))
        return NULL;
    struct regcache_entry *entry = watch_and_create(params, area, pages);

    area->was_registered |= entry != NULL;
    area->failures = entry ? 0 : (uint8_t)min_size(area->failures + 1U, FAILURES_MAX);
    area->copied_bytes = -cost_of_registering(params->pages) * ((1 << area->failures) - 1);
    return entry;
}

void regcache_touch(struct regcache_user *user)
{
    struct regcache_entry *entry = user->entry;

    assert(!entry->is_retired);
    entry->last_use = ++uses;
    list_remove(&entry->node);
    list_append(&used, &entry->node);
}

struct region *regcache_acquire(struct regcache_user *user, const struct regcache_params *params)
{
    struct regcache_entry *entry = find_serving(params->pages, params->access);

    if (!entry && !(entry = register_if_it_pays(params))) {
        uses++;
        return NULL;
    }
    if (list_is_empty(&entry->users))
        unused_bytes -= length_of(entry->pages);
    assert(!user->entry);
    user->entry = entry;
    list_append(&entry->users, &user->node);
    regcache_touch(user);
    struct region *region = regcache_region(entry, params->iface);

    if (!region)
        regcache_release(user);
    return region;
}

void regcache_expect(struct interval pages, unsigned access)
{
    if (!find_serving(pages, access))
        history_note(pages, access)->declared_bytes += length_of(pages);
}

void regcache_expect_no_more(struct interval pages)
{
    struct area *area = history_find(pages);

    if (area)
        area->declared_bytes -= min_size(area->declared_bytes, length_of(pages));
}

bool regcache_is_usable(void)
{
    return state != CLOSED;
}

void regcache_open(const struct regcache_hooks *given, size_t unused_bytes_max)
{
    hooks = given;
    unused_limit = unused_bytes_max;
    state = unused_limit ? UNWATCHED : CLOSED;
    if (state == UNWATCHED && !seccomp_spares(SYS_userfaultfd))
        errmsg_set(&no_monitor_reason, "a seccomp filter forbids userfaultfd");
}

void regcache_close(void)
{
    while (entry_count)
        retire(entries[entry_count - 1]);
    regcache_progress();
    assert(list_is_empty(&retired));
    monitor_close();
    history_forget((struct interval){0, UINTPTR_MAX});
    discards_remove((struct interval){0, UINTPTR_MAX});
    state = CLOSED;
}
