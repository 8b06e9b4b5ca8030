#include "check.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static struct test_case *first, **end = &first;
static const char *current = "start-up";
static _Thread_local char context[256];
static int real_stderr = -1;

void test_register(struct test_case *test)
{
    *end = test;
    end = &test->next;
}

static double seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void run_case(const struct test_case *test, bool reports, void (*after_each)(void))
{
    double start = seconds();

    current = test->name;
    context[0] = '\0';
    test->run();
    if (after_each)
        after_each();
    if (reports)
        printf("ok %s (%.2f s)\n", test->name, seconds() - start);
    fflush(stdout);
}

static bool is_among(const char *name, int count, char **names)
{
    while (count--)
        if (strcmp(name, names[count]) == 0)
            return true;
    return false;
}

void test_run(int argc, char **argv, bool reports, void (*after_each)(void))
{
    bool runs_the_rest = argc == 1 || strcmp(argv[1], "--without") == 0;

    CHECK(first);
    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        for (const struct test_case *test = first; reports && test; test = test->next)
            puts(test->name);
        return;
    }
    for (const struct test_case *test = first; runs_the_rest && test; test = test->next)
        if (!is_among(test->name, argc - 1, argv + 1))
            run_case(test, reports, after_each);
    for (int i = 1; !runs_the_rest && i < argc; i++) {
        const struct test_case *test = first;

        while (test && strcmp(test->name, argv[i]) != 0)
            test = test->next;
        if (!test)
            test_fail(__FILE__, __LINE__, "there is no case %s", argv[i]);
        run_case(test, reports, after_each);
    }
}

void test_context(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    vsnprintf(context, sizeof context, format, values);
    va_end(values);
}

void test_fail(const char *file, int line, const char *format, ...)
{
    char what[2048];
    va_list values;

    va_start(values, format);
    vsnprintf(what, sizeof what, format, values);
    va_end(values);
    printf("FAILED %s [%s] at %s:%d: %s\n", current, context, file, line, what);
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected)
{
    if (actual != expected)
        test_fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
}

void check_text(const char *file, int line, const char *text, const char *expected)
{
    if (strcmp(text, expected) != 0)
        test_fail(file, line, "\"%s\" is not \"%s\"", text, expected);
}

void check_contains(const char *file, int line, const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        test_fail(file, line, "\"%s\" lacks \"%s\"", text ? text : "(NULL)", part);
}

void *test_allocate(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);

    CHECK(memory);
    return memory;
}

void test_sleep(long microseconds)
{
    struct timespec left = {microseconds / 1000000, microseconds % 1000000 * 1000};

    while (nanosleep(&left, &left) != 0)
        continue;
}

void stderr_capture(void)
{
    int capture = memfd_create("stderr", 0);

    real_stderr = dup(STDERR_FILENO);
    CHECK(real_stderr >= 0 && dup2(capture, STDERR_FILENO) >= 0);
    close(capture);
}

void stderr_take(char *text, size_t room)
{
    ssize_t bytes = pread(STDERR_FILENO, text, room - 1, 0);

    CHECK(bytes >= 0);
    text[bytes] = '\0';
    CHECK(ftruncate(STDERR_FILENO, 0) == 0 && lseek(STDERR_FILENO, 0, SEEK_SET) == 0);
}

void stderr_restore(void)
{
    CHECK(dup2(real_stderr, STDERR_FILENO) >= 0);
    close(real_stderr);
}
