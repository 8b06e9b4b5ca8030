/* A test program is a list of cases. It runs those that are named, or all but those after
 * --without. With --list, it only prints their names. */
#pragma once

#include "base/compiler.h"

struct test_case {
    const char *name;
    void (*run)(void);
    struct test_case *next;
};

void test_register(struct test_case *test);

#define TEST(name)                                                 \
    static void name(void);                                        \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        static struct test_case test = {#name, name, NULL};        \
        test_register(&test);                                      \
    }                                                              \
    static void name(void)

/* `after_each` may be NULL. Only a process that `reports` prints the names of passed cases. */
void test_run(int argc, char **argv, bool reports, void (*after_each)(void));

/* Says what the case is doing, for the message of a later failure. */
__attribute__((format(printf, 1, 2))) void test_context(const char *format, ...);

__attribute__((format(printf, 3, 4))) _Noreturn void test_fail(const char *file, int line,
                                                               const char *format, ...);

void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected);
void check_contains(const char *file, int line, const char *text, const char *part);
void check_text(const char *file, int line, const char *text, const char *expected);

#define CHECK(condition) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, "%s", #condition))
#define CHECK_EQUAL(actual, expected) \
    check_equal(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))
#define CHECK_CONTAINS(text, part) check_contains(__FILE__, __LINE__, text, part)
#define CHECK_TEXT(text, expected) check_text(__FILE__, __LINE__, text, expected)

/* Zeroed memory, or the end of the test. */
void *test_allocate(size_t bytes);

/* The whole time, whatever signals come. */
void test_sleep(long microseconds);

/* In between, the standard error stream is kept. `stderr_take` gives what is new, as a string. */
void stderr_capture(void);
void stderr_take(char *text, size_t room);
void stderr_restore(void);

/* SplitMix64. Property tests keep their own seeded state. */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static inline size_t random_below(uint64_t *state, size_t bound)
{
    CHECK(bound > 0);
    return random_next(state) % bound;
}
