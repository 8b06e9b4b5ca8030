/* Many ranks, many cycles and many bytes. */
#include "buffer.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static uint64_t kib_of(const char *path, const char *name)
{
    FILE *file = fopen(path, "r");
    char line[256] = "";

    CHECK(file);
    while (strncmp(line, name, strlen(name)) != 0)
        CHECK(fgets(line, sizeof line, file));
    fclose(file);
    return strtoull(line + strlen(name), NULL, 10);
}

/* Counted page by page, where the figures in `status` lag. */
static uint64_t private_kib(void)
{
    return kib_of("/proc/self/smaps_rollup", "Anonymous:");
}

static size_t lines_with(const char *path, const char *part)
{
    FILE *file = fopen(path, "r");
    char line[512];
    size_t count = 0;

    CHECK(file);
    while (fgets(line, sizeof line, file))
        count += strstr(line, part) != NULL;
    fclose(file);
    return count;
}

static size_t descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    size_t count = 0;

    CHECK(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* The job's size is a power of two, so the partners in a sum differ in one bit. */
static uint64_t needed_connections(const int extents[4])
{
    uint64_t count = floor_log2((uint64_t)ranks);

    for (int axis = 0; axis < 4; axis++) {
        int place = QMP_get_logical_coordinates()[axis], extent = extents[axis];
        int ahead = (place + 1) % extent, behind = (place + extent - 1) % extent;

        count += __builtin_popcount((unsigned)(place ^ ahead)) > 1;
        count += behind != ahead && __builtin_popcount((unsigned)(place ^ behind)) > 1;
    }
    return count;
}

static uint64_t neighbours(const int extents[4])
{
    uint64_t count = 0;

    for (int axis = 0; axis < 4; axis++)
        count += min_size((size_t)extents[axis] - 1, 2);
    return count;
}

TEST(halo_and_sum)
{
    const int *extents = job_grid();
    uint64_t lookups_in_init = counter("lookups");
    struct buffer faces[16];
    QMP_msghandle_t parts[16];

    for (int i = 0; i < 16; i++) {
        faces[i] = buffer_create(POOL, CONTIGUOUS, 4 * KIB);
        parts[i] = (i < 8 ? QMP_declare_receive_relative : QMP_declare_send_relative)(
            faces[i].msgmem, i % 4, (i / 4 % 2 == 0) == (i < 8) ? -1 : 1, 0);
    }
    QMP_msghandle_t halo = QMP_declare_multiple(parts, 16);

    for (uint64_t round = 0; round < 3; round++) {
        int sum = 1;

        for (uint64_t i = 0; i < 8; i++)
            buffer_fill(&faces[8 + i], 8 * round + i);
        CHECK_OK(QMP_start(halo));
        CHECK_OK(QMP_wait(halo));
        for (uint64_t i = 0; i < 8; i++)
            buffer_check(&faces[i], 8 * round + i, 4 * KIB);
        CHECK_OK(QMP_sum_int(&sum));
        CHECK_EQUAL(sum, ranks);
    }
    uint64_t connections = counter("connections");

    CHECK_EQUAL(connections, needed_connections(extents));
    /*
     * All shared memory is the control block, the pool, and for a connection two rings and a
     * mapping.
     */
    CHECK(lines_with("/proc/self/maps", "qmp-") <= 2 + 3 * connections);
    print_highest("private_kib", private_kib());
    print_highest("connections", connections);
    print_highest("neighbours", neighbours(extents));
    print_highest("lookups_of_leaders", lookups_in_init);
    print_highest("lookups_of_others", rank % 64 ? lookups_in_init : 0);
    QMP_free_msghandle(halo);
    for (int i = 0; i < 16; i++)
        buffer_destroy(&faces[i]);
}

struct holdings {
    uint64_t private_kib, mapped_kib;
    size_t mappings, descriptors;
};

static struct holdings holdings(void)
{
    CHECK_OK(QMP_barrier());
    return (struct holdings){private_kib(), kib_of("/proc/self/status", "VmSize:"),
                             lines_with("/proc/self/maps", ""), descriptors()};
}

/* The least that could leak, 16 bytes a cycle, would be over a MiB. */
static void check_flat(void (*cycle)(unsigned number), unsigned cycles)
{
    for (unsigned i = 0; i < 2000; i++)
        cycle(i);
    holdings();
    struct holdings before = holdings();

    for (unsigned i = 0; i < cycles; i++)
        cycle(i);
    struct holdings after = holdings();

    CHECK(after.private_kib <= before.private_kib + 128);
    CHECK(after.mapped_kib <= before.mapped_kib + 256);
    CHECK_EQUAL(after.mappings, before.mappings);
    CHECK_EQUAL(after.descriptors, before.descriptors);
}

static void exchange_once(QMP_comm_t comm, QMP_msgmem_t in, QMP_msgmem_t out, bool vectors)
{
    QMP_msghandle_t parts[] = {QMP_comm_declare_receive_from(comm, in, previous_rank, 0),
                               QMP_comm_declare_send_to(comm, out, next_rank, 0)};
    QMP_msghandle_t both = QMP_declare_multiple(parts, 2);

    if (vectors) {
        CHECK_OK(QMP_start(both));
        CHECK_OK(QMP_wait(both));
    }
    QMP_free_msghandle(both);
    QMP_free_msgmem(in);
    QMP_free_msgmem(out);
}

static void declare_and_free(unsigned number)
{
    static char own[32 * KIB];
    size_t bytes = (size_t)96 << number % 9;
    QMP_mem_t *memory = QMP_allocate_memory(bytes);
    QMP_msgmem_t out =
        number % 2 ? QMP_declare_msgmem(own, bytes)
                   : QMP_declare_indexed_msgmem(own, (int[]){8, 1, 40}, (int[]){100, 0, 9}, 1, 3);

    exchange_once(QMP_comm_get_default(), QMP_declare_msgmem(QMP_get_memory_pointer(memory), bytes),
                  out, number % 7 == 0);
    QMP_free_memory(memory);
}

static void split_and_free(UNUSED unsigned number)
{
    static char in[8], out[8];
    QMP_comm_t comm;

    CHECK_OK(QMP_comm_split(QMP_comm_get_default(), 0, 0, &comm));
    CHECK_OK(QMP_comm_declare_logical_topology(comm, &ranks, 1));
    exchange_once(comm, QMP_declare_msgmem(in, 8), QMP_declare_msgmem(out, 8), true);
    CHECK_OK(QMP_comm_barrier(comm));
    CHECK_OK(QMP_comm_free(comm));
}

TEST(a_million_declarations)
{
    check_flat(declare_and_free, 1000000);
}

TEST(a_hundred_thousand_splits)
{
    check_flat(split_and_free, 100000);
}

#define HUGE_BYTES (5 * KIB * MIB)

/* It divides no power of two, so data that has wrapped at 4 GiB is wrong. */
#define PERIOD (5 * MIB)

static char *map_again_and_again(const char *pattern)
{
    int file = memfd_create("pattern", 0);
    char *all =
        mmap(NULL, HUGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    CHECK(file >= 0 && all != MAP_FAILED && write(file, pattern, PERIOD) == PERIOD);
    for (size_t done = 0; done < HUGE_BYTES; done += PERIOD)
        CHECK(mmap(all + done, PERIOD, PROT_READ, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) !=
              MAP_FAILED);
    close(file);
    return all;
}

/*
 * First by the sender's one copy; then in fragments, which is how a layout of many vectors is
 * reached.
 */
TEST(five_gibibytes)
{
    enum { VECTORS = 160 };
    char *pattern = test_allocate(PERIOD);
    QMP_mem_t *pool = rank ? QMP_allocate_memory(HUGE_BYTES) : NULL;
    int lengths[VECTORS], starts[VECTORS];

    bytes_fill(pattern, PERIOD, 1);
    char *data = rank ? QMP_get_memory_pointer(pool) : map_again_and_again(pattern);

    /* In pairs of unequal length, the second first. */
    for (int i = 0; i < VECTORS; i++) {
        lengths[i] = i % 2 ? 1 : 63;
        starts[i] = i / 2 * 64 + (i % 2 ? 0 : 1);
    }
    for (int round = 0; round < 2; round++) {
        QMP_msgmem_t memory = round && rank
                                  ? QMP_declare_indexed_msgmem(data, lengths, starts, MIB, VECTORS)
                                  : QMP_declare_msgmem(data, HUGE_BYTES);
        QMP_msghandle_t handle =
            (rank ? QMP_declare_receive_from : QMP_declare_send_to)(memory, next_rank, 0);

        CHECK_OK(QMP_start(handle));
        CHECK_OK(QMP_wait(handle));
        for (size_t i = 0; rank && i < HUGE_BYTES / MIB; i++) {
            size_t place = round ? i / 64 * 64 + (i + 1) % 64 : i;

            CHECK(memcmp(data + place * MIB, pattern + i * MIB % PERIOD, MIB) == 0);
        }
        uint64_t moved = counter("chunked_bytes") + counter("mapped_bytes");

        CHECK_OK(QMP_sum_uint64_t(&moved));
        CHECK_EQUAL(moved, (size_t)(round + 1) * HUGE_BYTES);
        QMP_free_msghandle(handle);
        QMP_free_msgmem(memory);
    }
    QMP_free_memory(pool);
    free(pattern);
}
