#include "base/hash.h"

#include "base/heap.h"

static void link_node(struct hash_table *table, struct hash_node *node)
{
    struct hash_node **bucket = hash_bucket(table, node->key);

    node->next = *bucket;
    *bucket = node;
}

static size_t bucket_count(const struct hash_table *table)
{
    return (size_t)1 << (64 - table->shift);
}

static void grow(struct hash_table *table)
{
    size_t old_count = bucket_count(table);
    struct hash_node **old = table->buckets;
    struct hash_node **larger = heap_allocate(4 * old_count, sizeof(struct hash_node *));

    if (!larger)
        return;
    table->buckets = larger;
    table->shift -= 2;
    for (size_t i = 0; i < old_count; i++) {
        for (struct hash_node *node = old[i], *next; node; node = next) {
            next = node->next;
            link_node(table, node);
        }
    }
    if (old != table->first_buckets)
        free(old);
}

void hash_insert(struct hash_table *table, struct hash_node *node, uint64_t key)
{
    if (++table->count > bucket_count(table))
        grow(table);
    node->key = key;
    link_node(table, node);
}

void hash_remove(struct hash_table *table, struct hash_node *node)
{
    struct hash_node **place = hash_bucket(table, node->key);

    for (; *place != node; place = &(*place)->next)
        assert(*place);
    *place = node->next;
    table->count--;
}

void hash_reset(struct hash_table *table)
{
    if (table->buckets != table->first_buckets)
        free(table->buckets);
    *table = (struct hash_table)HASH_EMPTY_AT(*table);
}
