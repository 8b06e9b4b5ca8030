/*
 * The registration cache, for private memory. A registration pins pages and not addresses, so it is
 * right only while the same pages are there. Memory gets in only if the monitor can watch it, and
 * leaves at the first event. Registrations outlive their users, and neighbouring buffers share one.
 *
 * All calls need the library's lock, unless they say not.
 */
#pragma once

#include "base/list.h"
#include "regcache/monitor.h"
#include "regcache/region_set.h"

struct regcache_entry {
    struct interval pages;
    unsigned access;
    struct region_set regions;
    struct list users;
    struct list node; /* among the used, the unused or the retired */
    uint64_t last_use;
    bool is_retired; /* no lookup finds it, and it goes when its users have finished */
};

struct regcache_user {
    struct regcache_entry *entry; /* or NULL */
    struct list node;
};

struct regcache_hooks {
    /* Whether an adapter or a peer may be working on the user's buffer. */
    bool (*is_busy)(const struct regcache_user *user);
    /* The user, which is not busy, must stop using the regions and call regcache_release. */
    void (*revoke)(struct regcache_user *user);
    /* From any thread: regcache_has_work has become true. */
    void (*on_work)(void);
    /* A buffer that deserves a registration cannot have one; the interface's `err` says why. */
    void (*on_register_failure)(const struct iface *iface);
    /* No buffer can be registered, because there is no monitor. */
    void (*on_no_monitor)(const char *cause);
};

struct regcache_params {
    struct iface *iface;
    struct interval pages;
    unsigned access;
    size_t bytes;         /* that have to be copied without a registration */
    bool is_persistent;   /* it will probably come many times more */
    bool uses_every_page; /* so that none can be another thread's to discard */
};

/* `unused_bytes_max` may stay registered without a user. With 0, nothing gets in at all. */
void regcache_open(const struct regcache_hooks *given, size_t unused_bytes_max);

/* When no user is left, and before the interfaces close. */
void regcache_close(void);

/* False once it is known that nothing can get in. */
bool regcache_is_usable(void);

/* Notes a buffer that may be asked for later, so that a neighbour's entry can cover it. */
void regcache_expect(struct interval pages, unsigned access);
void regcache_expect_no_more(struct interval pages);

/*
 * Drops every entry whose pages have changed before this call. No user may rely on an entry without
 * that. False if the cache cannot be sure at the moment, so that none may be relied on.
 */
bool regcache_validate(void);

/*
 * After regcache_validate, for a buffer that stays mapped during the call. Attaches the user to an
 * entry and returns its region, or returns NULL if the buffer had better be copied this time.
 */
struct region *regcache_acquire(struct regcache_user *user, const struct regcache_params *params);

/* The same memory on a further interface, or NULL. */
struct region *regcache_region(struct regcache_entry *entry, struct iface *iface);

/* Keeps an attached user's entry from being evicted. */
void regcache_touch(struct regcache_user *user);

void regcache_release(struct regcache_user *user);

/* For any memory. If the interface refuses, the cache makes room under the lock limit. */
struct region *regcache_register_or_evict(struct iface *iface, const struct memory_range *range,
                                          unsigned access);

extern atomic_bool regcache_has_retired; /* relaxed: only written with the lock */

/* Needs no lock. Whether pages may be pinned that are of no use any more. */
static inline bool regcache_has_work(void)
{
    return unlikely(monitor_has_events() ||
                    atomic_load_explicit(&regcache_has_retired, memory_order_relaxed));
}

/* Unpins those, as far as no busy user is in the way. */
void regcache_progress(void);
