/* The hash table, the lanes' queues, and the size of the default budget. */
#include "base/hash.h"
#include "check.h"
#include "match/budget.h"
#include "match/match.h"

#include <stdlib.h>

enum { KEYS = 100000 };

/* As ranks, queue pairs, communicators and their channels are numbered. */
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

TEST(a_ticket_is_found_wherever_the_last_search_has_ended)
{
    enum { TICKETS = 40 };
    struct ticket tickets[TICKETS];
    struct ticket_queue queue = {LIST_EMPTY_AT(queue.list), &queue.list};
    uint64_t seed = 3;

    for (uint32_t i = 0; i < TICKETS; i++)
        tickets[i] = (struct ticket){LIST_EMPTY_AT(tickets[i].node), FIRST_SERIAL + i};
    for (int step = 0; step < 20000; step++) {
        struct ticket *ticket = &tickets[random_below(&seed, TICKETS)];
        bool is_member = list_is_linked(&ticket->node);

        CHECK(ticket_queue_find(&queue, ticket->number) == (is_member ? ticket : NULL));
        if (is_member)
            ticket_queue_remove(&queue, ticket);
        else
            ticket_insert(&queue.list, ticket);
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
