#include "gather.h"

#include "job/job.h"
#include "job/lock.h"
#include "rte/rte.h"

#include <qmp.h>
#include <string.h>

enum { FAN_IN = 64, WORDS_MAX = GATHER_BYTES_MAX / sizeof(uint32_t) };

/* A word, and how far it is from the one before. A distance of 0 ends the list. */
struct packed_word {
    uint8_t distance;
    uint8_t bytes[sizeof(uint32_t)];
};

_Static_assert((WORDS_MAX + 1) * sizeof(struct packed_word) <= RTE_VALUE_BYTES,
               "a value without zeros fits");

static void require(bool has_worked, const struct errmsg *err)
{
    if (!has_worked)
        QMP_error_exit("%s", err->text);
}

/*
 * A transport may hold back what a slower rank waits for, so its thread runs until all are here.
 * But it must not run once some have gone on, since it asks the launcher too when a new peer calls.
 */
void gather_fence(void)
{
    struct errmsg err;

    require(!job.needs_threads || rte_fence(&err), &err);
    lock_acquire();
    bool has_worked = rte_fence(&err);

    lock_release();
    require(has_worked, &err);
}

unsigned gather_publish(const void *value, size_t bytes)
{
    struct errmsg err;
    unsigned round;

    lock_acquire();
    bool has_worked = rte_publish(value, bytes, &round, &err);

    lock_release();
    require(has_worked, &err);
    return round;
}

void gather_look_up(unsigned round, int rank, void *value, size_t room)
{
    struct errmsg err;

    lock_acquire();
    bool has_worked = rte_lookup(round, rank, value, room, &err);

    lock_release();
    require(has_worked, &err);
}

/* Returns the bytes of the list, with its end. */
static size_t pack(struct packed_word *list, const uint32_t *words, size_t count)
{
    size_t length = 0;

    for (size_t i = 0, distance = 1; i < count; i++, distance++) {
        if (!words[i] && distance < UINT8_MAX)
            continue;
        list[length].distance = (uint8_t)distance;
        memcpy(list[length++].bytes, &words[i], sizeof *words);
        distance = 0;
    }
    list[length++] = (struct packed_word){0};
    return length * sizeof *list;
}

static void unpack(uint32_t *words, size_t count, const struct packed_word *list)
{
    memset(words, 0, count * sizeof *words);
    for (size_t end = 0; list->distance && (end += list->distance) <= count; list++)
        memcpy(&words[end - 1], list->bytes, sizeof *words);
}

void gather_merged(void *value, size_t bytes, void (*merge)(void *value, const void *other))
{
    static struct packed_word list[WORDS_MAX + 1];
    static _Alignas(uint64_t) uint32_t words[WORDS_MAX];
    size_t count = bytes / sizeof *words;

    assert(bytes <= GATHER_BYTES_MAX && bytes % sizeof *words == 0);
    for (int64_t span = 1; span < job.size; span *= FAN_IN) {
        bool leads = job.rank % (span * FAN_IN) == 0, reports = !leads && job.rank % span == 0;
        unsigned round =
            gather_publish(list, reports ? pack(list, memcpy(words, value, bytes), count) : 0);

        for (int64_t i = 1; leads && i < FAN_IN && job.rank + i * span < job.size; i++) {
            gather_look_up(round, (int)(job.rank + i * span), list, sizeof list);
            unpack(words, count, list);
            merge(value, words);
        }
    }
}

bool gather_share_verdict(bool is_sound)
{
    unsigned round = gather_publish(&is_sound, job.rank ? 0 : sizeof is_sound);

    gather_look_up(round, 0, &is_sound, sizeof is_sound);
    return is_sound;
}
