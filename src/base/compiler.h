/* Compiler hints and the few helpers that every file wants. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define COLD __attribute__((cold))
#define UNUSED __attribute__((unused))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define INLINED_WHEN_JOINED ALWAYS_INLINE /* on a definition that other files call */
#define NOINLINE __attribute__((noinline))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

#define WITHOUT_PARENTHESES(...) __VA_ARGS__
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define CACHE_LINE ((size_t)64)

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t align_up(size_t value, size_t unit)
{
    assert(unit && !(unit & (unit - 1)));
    return (value + unit - 1) & ~(unit - 1);
}

static inline unsigned floor_log2(uint64_t value)
{
    assert(value);
    return 63U - (unsigned)__builtin_clzll(value);
}

/* Where counters that may wrap start, so that every job and every test sees them do so. */
#define FIRST_SERIAL (UINT32_MAX - 5)

/* Compares counters that wrap, and are less than half their range apart. */
static inline bool serial_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* GCC makes a plain prefetch of the builtin, unless it is told of the processor. */
static inline void prefetch_for_writing(const char *line)
{
#if defined(__x86_64__)
    __asm__("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
}
