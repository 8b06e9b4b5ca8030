/* Traits, fatal errors, and the mock's own threads. */
#include "internal.h"

#include "sys/thread.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

struct mock_counts mock_counts;

static _Thread_local const char *own_role;

/* What follows `prefix` in the first item that begins with it, or that equals it if `is_whole`. */
static const char *find_trait(const char *prefix, bool is_whole)
{
    size_t length = strlen(prefix);

    for (const char *item = getenv("TEST_GPU"); item && *item; item += *item == ',') {
        size_t item_length = strcspn(item, ",");

        if (strncmp(item, prefix, length) == 0 && (!is_whole || item_length == length))
            return item + length;
        item += item_length;
    }
    return NULL;
}

bool has_trait(const char *name)
{
    return find_trait(name, true);
}

unsigned trait_number(const char *prefix)
{
    const char *digits = find_trait(prefix, false);

    return digits ? (unsigned)strtoul(digits, NULL, 10) : 0;
}

void undefined(const char *format, ...)
{
    char text[512];
    va_list values;

    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    fprintf(stderr, "FAILED: the mock CUDA driver: %s\n", text);
    abort();
}

void *allocate_zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);

    if (!memory)
        undefined("out of memory");
    return memory;
}

void sleep_for(uint64_t nanoseconds)
{
    nanosleep(&(struct timespec){(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)},
              NULL);
}

void start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;

    if (thread_start(&thread, run, argument) || pthread_detach(thread))
        undefined("cannot start a thread");
}

void become_mock_thread(const char *name, const char *role)
{
    prctl(PR_SET_NAME, name);
    own_role = role;
}

const char *mock_thread_role(void)
{
    return own_role;
}
