#include "sys/random.h"

#include "base/log.h"

#include <errno.h>
#include <qmp.h>
#include <string.h>
#include <unistd.h>

uint64_t random_number(void)
{
    uint64_t number;

    if (getentropy(&number, sizeof number) != 0)
        fatal(QMP_INITSVC_ERR, "cannot get a random number for the job key: %s", strerror(errno));
    return number;
}
