#include "job/hook.h"

struct hooks hooks = {LIST_EMPTY_AT(hooks.active), LIST_EMPTY_AT(hooks.called)};

static struct hook *move_first(struct list *from, struct list *to)
{
    struct list *node = from->next;

    list_remove(node);
    list_append(to, node);
    return container_of(node, struct hook, node);
}

bool hooks_advance(void (*after_each)(void))
{
    bool moved = false;

    while (!list_is_empty(&hooks.active)) {
        struct hook *hook = move_first(&hooks.active, &hooks.called);

        hook->is_woken = false;
        moved |= hook->advance(hook);
        if (!hook->is_woken && list_is_empty(&hook->queue))
            hook_remove(hook);
        after_each();
    }
    while (!list_is_empty(&hooks.called))
        move_first(&hooks.called, &hooks.active);
    return moved;
}

bool hooks_are_idle(void)
{
    list_for_each(node, &hooks.active) {
        const struct hook *hook = container_of(node, struct hook, node);

        if (!hook->is_idle || !hook->is_idle())
            return false;
    }
    return true;
}
