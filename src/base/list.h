/* A circular, intrusive list. A node outside any list points at itself, so it is safe to remove. */
#pragma once

#include "base/compiler.h"

struct list {
    struct list *next, *previous;
};

#define LIST_EMPTY_AT(name) \
    {                       \
        &(name), &(name)    \
    }

#define list_for_each(node, head) \
    for (struct list * (node) = (head)->next; (node) != (head); (node) = (node)->next)

/* The body may remove `node`, and no other. */
#define list_for_each_safe(node, head)                                                     \
    for (struct list * (node) = (head)->next, *following = (node)->next; (node) != (head); \
         (node) = following, following = (node)->next)

static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

static inline bool list_is_linked(const struct list *node)
{
    return node->next != node;
}

static inline void list_insert_after(struct list *place, struct list *node)
{
    node->previous = place;
    node->next = place->next;
    place->next->previous = node;
    place->next = node;
}

static inline void list_append(struct list *list, struct list *node)
{
    node->next = list;
    node->previous = list->previous;
    list->previous->next = node;
    list->previous = node;
}

static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}
