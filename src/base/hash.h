/* An intrusive hash table with chaining, keyed by a number. It grows, and never shrinks. */
#pragma once

#include "base/compiler.h"

struct hash_node {
    struct hash_node *next;
    uint64_t key;
};

enum { HASH_FIRST_BITS = 4 };

struct hash_table {
    struct hash_node **buckets;
    unsigned shift; /* 64 minus the bits of a bucket's index */
    size_t count;
    struct hash_node *first_buckets[1 << HASH_FIRST_BITS];
};

#define HASH_EMPTY_AT(table)                        \
    {                                               \
        (table).first_buckets, 64 - HASH_FIRST_BITS \
    }

static inline struct hash_node **hash_bucket(const struct hash_table *table, uint64_t key)
{
    return &table->buckets[key * UINT64_C(0x9e3779b97f4a7c15) >> table->shift];
}

static inline struct hash_node *hash_find(const struct hash_table *table, uint64_t key)
{
    struct hash_node *node = *hash_bucket(table, key);

    while (node && node->key != key)
        node = node->next;
    return node;
}

/* Cannot fail: without memory for more buckets, the chains get longer. */
void hash_insert(struct hash_table *table, struct hash_node *node, uint64_t key);
void hash_remove(struct hash_table *table, struct hash_node *node);

/* Forgets all nodes and frees the buckets. It also initialises a table that is all zeros. */
void hash_reset(struct hash_table *table);
