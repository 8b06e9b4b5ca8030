/* The operations of reductions, as loops that the compiler turns into vector code. */
#include "coll/coll.h"

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error \
    "reductions must see NaNs, but an option for fast math comes after the build's -fno-fast-math"
#endif

/* `expression` combines the elements `a` and `b`. */
// NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type
#define REDUCTION(name, coll_op, type, expression)                                                \
    static void combine_##name(void *result, const void *lower, const void *higher, size_t bytes) \
    {                                                                                             \
        _Pragma("omp simd") for (size_t i = 0; i < bytes / sizeof(type); i++)                     \
        {                                                                                         \
            type a = ((const type *)lower)[i], b = ((const type *)higher)[i];                     \
                                                                                                  \
            ((type *)result)[i] = expression;                                                     \
        }                                                                                         \
    }                                                                                             \
    const struct reduction name = {coll_op, sizeof(type), combine_##name, NULL}
// NOLINTEND(bugprone-macro-parentheses)

/* Unsigned, so that a sum of ints wraps around. */
REDUCTION(sum_of_ints, COLL_SUM_INT, unsigned, a + b);
REDUCTION(sum_of_uint64s, COLL_SUM_UINT64, uint64_t, a + b);
REDUCTION(sum_of_floats, COLL_SUM_FLOAT, float, a + b);
REDUCTION(sum_of_doubles, COLL_SUM_DOUBLE, double, a + b);
REDUCTION(sum_of_long_doubles, COLL_SUM_LONG_DOUBLE, long double, a + b);
REDUCTION(xor_of_ulongs, COLL_XOR_ULONG, unsigned long, a ^ b);

/* A NaN on any rank wins: a residual that is not a number must not pass for a small one. */
REDUCTION(max_of_floats, COLL_MAX_FLOAT, float, b > a || __builtin_isnan(b) ? b : a);
REDUCTION(max_of_doubles, COLL_MAX_DOUBLE, double, b > a || __builtin_isnan(b) ? b : a);
REDUCTION(min_of_floats, COLL_MIN_FLOAT, float, b < a || __builtin_isnan(b) ? b : a);
REDUCTION(min_of_doubles, COLL_MIN_DOUBLE, double, b < a || __builtin_isnan(b) ? b : a);
