/*
 * A progress hook is work that no poll will announce, such as frames that wait for room. The
 * progress loop calls a hook while its queue has items, and once after hook_wake. An inactive hook
 * costs nothing, so a pass does not grow with what is idle.
 */
#pragma once

#include "base/list.h"

struct hook {
    struct list node; /* among the active ones */
    struct list queue;
    /* Returns whether it has achieved anything. It must not run the progress loop. */
    bool (*advance)(struct hook *hook);
    /* Optional. Whether all its items wait for arrivals, so that a progress thread may sleep. */
    bool (*is_idle)(void);
    bool is_woken;
};

#define HOOK_AT(name, ...)                                                   \
    {                                                                        \
        LIST_EMPTY_AT((name).node), LIST_EMPTY_AT((name).queue), __VA_ARGS__ \
    }

struct hooks {
    struct list active, called; /* in this pass */
    /* How often a wait may still poll one interface and skip the hooks; see eager_poll_short. */
    int short_polls;
};

extern struct hooks hooks;

static inline void hook_init(struct hook *hook, bool (*advance)(struct hook *hook))
{
    *hook = (struct hook)HOOK_AT(*hook, advance);
}

static inline void hook_wake(struct hook *hook)
{
    hook->is_woken = true;
    hooks.short_polls = 0;
    if (!list_is_linked(&hook->node))
        list_append(&hooks.active, &hook->node);
}

static inline void hook_enqueue(struct hook *hook, struct list *item)
{
    list_append(&hook->queue, item);
    hook_wake(hook);
}

/* Before its memory goes. */
static inline void hook_remove(struct hook *hook)
{
    list_remove(&hook->node);
}

/* Calls the active hooks, also those that become so meanwhile, and `after_each` after each. */
bool hooks_advance(void (*after_each)(void));

bool hooks_are_idle(void);
