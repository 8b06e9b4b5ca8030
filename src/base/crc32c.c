#include "base/crc32c.h"

#include <stdatomic.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <nmmintrin.h>

#define WITH_INSTRUCTION __attribute__((target("sse4.2")))
#define CRC_OF_WORD(crc, word) ((uint32_t)_mm_crc32_u64(crc, word))
#define CRC_OF_BYTE(crc, byte) _mm_crc32_u8(crc, byte)

static bool ask_processor(void)
{
    unsigned unused[3], features;

    return __get_cpuid(1, &unused[0], &unused[1], &features, &unused[2]) && features & bit_SSE4_2;
}
#elif defined(__aarch64__) && (!defined(__clang__) || __clang_major__ >= 16)
#include <arm_acle.h>
#include <sys/auxv.h>

#define WITH_INSTRUCTION __attribute__((target("+crc")))
#define CRC_OF_WORD(crc, word) __crc32cd(crc, word)
#define CRC_OF_BYTE(crc, byte) __crc32cb(crc, byte)

static bool ask_processor(void)
{
    return getauxval(AT_HWCAP) & HWCAP_CRC32;
}
#endif

#define POLYNOMIAL UINT32_C(0x82f63b78)

#define ONE_BIT(crc) ((crc) >> 1 ^ ((crc)&1 ? POLYNOMIAL : 0))
#define FOUR_BITS(crc) ONE_BIT(ONE_BIT(ONE_BIT(ONE_BIT(UINT32_C(crc)))))

uint32_t crc32c_by_table(uint32_t crc, const void *data, size_t bytes)
{
    static const uint32_t of_nibble[] = {
        FOUR_BITS(0),  FOUR_BITS(1),  FOUR_BITS(2),  FOUR_BITS(3), FOUR_BITS(4),  FOUR_BITS(5),
        FOUR_BITS(6),  FOUR_BITS(7),  FOUR_BITS(8),  FOUR_BITS(9), FOUR_BITS(10), FOUR_BITS(11),
        FOUR_BITS(12), FOUR_BITS(13), FOUR_BITS(14), FOUR_BITS(15)};

    crc = ~crc;
    for (size_t i = 0; i < bytes; i++) {
        crc ^= ((const unsigned char *)data)[i];
        crc = crc >> 4 ^ of_nibble[crc & 15];
        crc = crc >> 4 ^ of_nibble[crc & 15];
    }
    return ~crc;
}

#ifdef WITH_INSTRUCTION

static WITH_INSTRUCTION uint32_t by_instruction(uint32_t crc, const unsigned char *data,
                                                size_t bytes)
{
    uint64_t word;

    crc = ~crc;
    for (; bytes >= sizeof word; bytes -= sizeof word, data += sizeof word) {
        memcpy(&word, data, sizeof word);
        crc = CRC_OF_WORD(crc, word);
    }
    for (; bytes; bytes--)
        crc = CRC_OF_BYTE(crc, *data++);
    return ~crc;
}

uint32_t crc32c(uint32_t crc, const void *data, size_t bytes)
{
    /* Relaxed: every thread would find the same. */
    static atomic_int answer = -1;
    int has_instruction = atomic_load_explicit(&answer, memory_order_relaxed);

    if (unlikely(has_instruction < 0))
        atomic_store_explicit(&answer, has_instruction = ask_processor(), memory_order_relaxed);
    return has_instruction ? by_instruction(crc, data, bytes) : crc32c_by_table(crc, data, bytes);
}

#else

uint32_t crc32c(uint32_t crc, const void *data, size_t bytes)
{
    return crc32c_by_table(crc, data, bytes);
}

#endif
