/* The hash table, the match queues' lists, and the size of the default budget. */
#include "base/hash.h"
#include "check.h"
#include "match/budget.h"
#include "match/match.h"

#include <stdlib.h>

enum { KEYS = 100000 };

/* As ranks, queue pairs, communicators and their peers are numbered. */
TEST(chains_stay_short_for_keys_in_any_stride)
{
    static const unsigned shifts[] = {0, 2, 8, 32, 33};
    struct hash_node *nodes = test_allocate(KEYS * sizeof *nodes);
    struct hash_table table = HASH_EMPTY_AT(table);

    for (size_t i = 0; i < COUNT_OF(shifts); i++) {
        size_t steps = 0;

        for (uint64_t key = 0; key < KEYS; key++)
            hash_insert(&table, &nodes[key], key << shifts[i]);
        for (uint64_t key = 0; key < KEYS; key++)
            for (struct hash_node *node = *hash_bucket(&table, key << shifts[i]); node;
                 node = node->next)
                steps++;
        CHECK(steps < (size_t)3 * KEYS);
        for (uint64_t key = 0; key < KEYS; key += 2)
            hash_remove(&table, &nodes[key]);
        for (uint64_t key = 0; key < KEYS; key++)
            CHECK(hash_find(&table, key << shifts[i]) == (key % 2 ? &nodes[key] : NULL));
        hash_reset(&table);
    }
    free(nodes);
}

TEST(a_sequence_number_is_found_wherever_the_last_search_has_ended)
{
    enum { NODES = 40 };
    struct seq_node all[NODES];
    struct seq_list queue = {LIST_EMPTY_AT(queue.list), &queue.list};
    uint64_t seed = 3;

    for (uint32_t i = 0; i < NODES; i++)
        all[i] = (struct seq_node){LIST_EMPTY_AT(all[i].node), FIRST_SERIAL + i};
    for (int step = 0; step < 20000; step++) {
        struct seq_node *each = &all[random_below(&seed, NODES)];
        bool is_member = list_is_linked(&each->node);

        CHECK(seq_list_find(&queue, each->seq) == (is_member ? each : NULL));
        if (is_member)
            seq_list_remove(&queue, each);
        else
            seq_insert(&queue.list, each);
    }
}

TEST(the_default_budget_follows_the_host)
{
    size_t gibibyte = 1024 * MIB;

    CHECK_EQUAL(budget_for_host(512 * gibibyte, 4), 32 * gibibyte);
    CHECK_EQUAL(budget_for_host(256 * gibibyte, 128), gibibyte);
    CHECK_EQUAL(budget_for_host(64 * gibibyte, 128), gibibyte / 2);
    CHECK_EQUAL(budget_for_host(gibibyte, 1), gibibyte / 2);
}
