#include "diag/timeline.h"

#include "base/clock.h"
#include "base/heap.h"
#include "job/job.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SPANS_MAX = 1 << 20, FORMAT_VERSION = 1 };

static struct trace_span *spans;
static uint64_t span_count;
static char path[SETTING_PATH_BYTES + 32];
static int file;

bool timeline_open(struct errmsg *err)
{
    static const char extension[] = ".json";
    const char *given = job.settings.timeline;
    size_t length = strlen(given), cut = strlen(extension);

    if (length >= cut && strcmp(given + length - cut, extension) == 0)
        length -= cut;
    snprintf(path, sizeof path, "%.*s.%d%s", (int)length, given, job.rank, extension);
    if (!(spans = heap_allocate(SPANS_MAX, sizeof *spans)))
        return errmsg_set(err, "out of memory for QMP_TIMELINE");
    if ((file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) >= 0)
        return true;
    errmsg_set(err, "QMP_TIMELINE cannot write %s: %s", path, strerror(errno));
    free(spans);
    spans = NULL;
    return false;
}

int timeline_thread(void)
{
    static _Thread_local int number;

    return number ? number : (number = (int)syscall(SYS_gettid));
}

void timeline_add(const struct trace_span *span)
{
    if (spans)
        spans[span_count++ % SPANS_MAX] = *span;
}

/* Since midnight, UTC: hosts then line up as well as their clocks do, and a double holds it. */
static uint64_t shift_to_wall_clock(uint64_t earliest)
{
    const uint64_t day = SECOND * 24 * 3600;
    struct timespec wall;

    clock_gettime(CLOCK_REALTIME, &wall);
    uint64_t shift = (uint64_t)wall.tv_sec * SECOND + (uint64_t)wall.tv_nsec - clock_now();

    return shift - (earliest + shift) / day * day;
}

static void write_time(FILE *out, const char *key, uint64_t nanoseconds)
{
    fprintf(out, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, nanoseconds / 1000, nanoseconds % 1000);
}

static void begin_edge(FILE *out, const struct trace_span *span, char phase, uint64_t number)
{
    fprintf(out,
            ",\n{\"ph\":\"%c\",\"cat\":\"message\",\"name\":\"%s %d\",\"pid\":%d,\"tid\":0,"
            "\"id2\":{\"local\":\"0x%" PRIx64 "\"}",
            phase, span->kind == SPAN_SEND ? "send to" : "receive from", span->who, job.rank + 1,
            number + 1);
}

/* Process 0 is the kernel's to Perfetto, so a rank's number is one more. */
static void write_span(FILE *out, uint64_t number, uint64_t shift)
{
    const struct trace_span *span = &spans[number % SPANS_MAX];

    if (span->kind == SPAN_CALL) {
        fprintf(out, ",\n{\"ph\":\"X\",\"cat\":\"call\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d",
                span->label, job.rank + 1, span->who);
        write_time(out, "ts", span->start + shift);
        write_time(out, "dur", span->end - span->start);
    } else {
        begin_edge(out, span, 'b', number);
        write_time(out, "ts", span->start + shift);
        fprintf(out, ",\"args\":{\"bytes\":%" PRIu64 ",\"protocol\":\"%s\"}}", span->bytes,
                span->label);
        begin_edge(out, span, 'e', number);
        write_time(out, "ts", span->end + shift);
    }
    fputc('}', out);
}

static void write_all(FILE *out)
{
    uint64_t first = span_count > SPANS_MAX ? span_count - SPANS_MAX : 0, earliest = clock_now();

    for (uint64_t i = first; i < span_count; i++)
        earliest = min_size(earliest, spans[i % SPANS_MAX].start);
    /* The events come first, since Perfetto stops at a key that it does not know. */
    fprintf(out,
            "{\"traceEvents\":[\n"
            "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"rank %d on ",
            job.rank + 1, job.rank);
    for (const unsigned char *letter = (const unsigned char *)host_name(); *letter; letter++)
        if (*letter < ' ' || *letter > '~' || *letter == '"' || *letter == '\\')
            fprintf(out, "\\u%04x", *letter);
        else
            fputc(*letter, out);
    fputs("\"}}", out);
    for (uint64_t i = first, shift = shift_to_wall_clock(earliest); i < span_count; i++)
        write_span(out, i, shift);
    fprintf(
        out,
        "\n],\"otherData\":{\"format\":\"qmp-timeline\",\"version\":%d,\"rank\":%d,\"ranks\":%d,"
        "\"dropped\":%" PRIu64 "}}\n",
        FORMAT_VERSION, job.rank, job.size, first);
}

/* The job's results are not lost with its timeline, so a failure is only a warning. */
void timeline_close(void)
{
    struct stat status;

    if (!spans)
        return;
    bool is_empty =
        fstat(file, &status) == 0 && (!S_ISREG(status.st_mode) || ftruncate(file, 0) == 0);
    FILE *out = is_empty ? fdopen(file, "w") : NULL;

    if (out)
        write_all(out);
    if (!out || (ferror(out) | fclose(out)))
        log_warning("QMP_TIMELINE could not write all of %s: %s", path, strerror(errno));
    if (!out)
        close(file);
    free(spans);
    spans = NULL;
}
