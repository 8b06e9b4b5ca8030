/* A client that is valid as C and as C++. With INNER, it is a shared library that also uses QMP. */
#include <qmp.h>

int sum_in_library(int value);

#ifdef INNER

int sum_in_library(int value)
{
    QMP_sum_int(&value);
    return value;
}

#else

int main(int argc, char **argv)
{
    QMP_thread_level_t provided;
    int count = 1;

    QMP_init_msg_passing(&argc, &argv, QMP_THREAD_FUNNELED, &provided);
#ifdef OUTER
    count = sum_in_library(count);
#else
    QMP_sum_int(&count);
#endif
    QMP_printf("counted %d", count);
    QMP_finalize_msg_passing();
    return 0;
}

#endif
