/* Stands for the QMP that a site has now. It has what client.c calls, and only tells that it ran.
 */
#include <qmp.h>

QMP_status_t QMP_init_msg_passing(int *argc, char ***argv, QMP_thread_level_t required,
                                  QMP_thread_level_t *provided)
{
    (void)argc, (void)argv;
    *provided = required;
    return QMP_SUCCESS;
}

QMP_status_t QMP_sum_int(int *value)
{
    *value = 0;
    return QMP_SUCCESS;
}

int QMP_printf(const char *format, ...)
{
    (void)format;
    return 0;
}

void QMP_finalize_msg_passing(void)
{
    printf("the other QMP has run\n");
}
