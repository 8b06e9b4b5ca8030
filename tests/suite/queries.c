/* Nodes, topology, memory and output: what needs no message. */
#include "buffer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TEST(nodes_are_numbered_as_the_launcher_says)
{
    const char *launcher_rank = getenv(getenv("PMI_RANK") ? "PMI_RANK" : "PMIX_RANK");
    const char *launcher_size = getenv("PMI_SIZE");

    CHECK_EQUAL(rank, launcher_rank ? strtol(launcher_rank, NULL, 10) : 0);
    CHECK(!launcher_size || ranks == strtol(launcher_size, NULL, 10));
    CHECK(QMP_is_initialized());
    CHECK_EQUAL(QMP_is_primary_node(), rank == 0);
    CHECK_EQUAL(QMP_io_node(next_rank), next_rank);
    CHECK_EQUAL(QMP_master_io_node(), 0);
    CHECK(strcmp(QMP_get_transport(rank), "self") == 0);
}

TEST(the_release_is_apart_from_the_api_level)
{
    char release[32];

    CHECK_EQUAL(QMP_version_int(), 2005003);
    CHECK(strcmp(QMP_version_str(), "2.5.3") == 0);
    snprintf(release, sizeof release, "%d.%d.%d", QMP_RELEASE / 1000000, QMP_RELEASE / 1000 % 1000,
             QMP_RELEASE % 1000);
    CHECK_EQUAL(QMP_release_int(), QMP_RELEASE);
    CHECK(strcmp(QMP_release_str(), release) == 0);
}

TEST(coordinates_count_with_axis_0_fastest)
{
    const int *extents = job_grid();

    CHECK(QMP_logical_topology_is_declared());
    CHECK_EQUAL(QMP_get_logical_number_of_dimensions(), 4);
    for (int node = 0; node < ranks; node++) {
        int *allocated = QMP_get_logical_coordinates_from(node);
        int filled[4], wrapped[4];

        QMP_get_logical_coordinates_from2(filled, node);
        for (int axis = 0, left = node; axis < 4; left /= extents[axis++]) {
            CHECK_EQUAL(allocated[axis], left % extents[axis]);
            CHECK_EQUAL(filled[axis], allocated[axis]);
            CHECK(node != rank || QMP_get_logical_coordinates()[axis] == filled[axis]);
            wrapped[axis] = filled[axis] + (axis - 2) * extents[axis];
        }
        CHECK_EQUAL(QMP_get_node_number_from(filled), node);
        CHECK_EQUAL(QMP_get_node_number_from(wrapped), node);
        free(allocated);
    }
}

TEST(memory_is_aligned_as_asked)
{
    static const size_t alignments[] = {QMP_ALIGN_ANY, 1, 3, 8, 48, 64, 100, 4096, 3 * MIB};
    QMP_mem_t *memory[2 * COUNT_OF(alignments)];

    for (size_t i = 0; i < COUNT_OF(memory); i++) {
        size_t alignment = alignments[i / 2];

        memory[i] = QMP_allocate_aligned_memory(i % 2 * 1000, alignment, QMP_MEM_DEFAULT);
        char *data = QMP_get_memory_pointer(memory[i]);

        CHECK(data && (!alignment || (uintptr_t)data % alignment == 0));
        bytes_fill(data, i % 2 * 1000, i);
    }
    for (size_t i = 0; i < COUNT_OF(memory); i++) {
        bytes_check(QMP_get_memory_pointer(memory[i]), i % 2 * 1000, i);
        QMP_free_memory(memory[i]);
    }
}

TEST(output_is_one_marked_line_of_any_length)
{
    char host[100] = "", *output, *expected;
    size_t output_bytes;

    gethostname(host, sizeof host - 1);
    for (int width = 900; width < 100000; width += width < 1100 ? 1 : 49000) {
        FILE *stream = open_memstream(&output, &output_bytes);

        CHECK_EQUAL(QMP_fprintf(stream, "%s%*d", "%n", width, 7), width + 2);
        CHECK(asprintf(&expected, "QMP m%d,n%d@%s: %%n%*d\n", rank, ranks, host, width, 7) > 0);
        CHECK(strcmp(output, expected) == 0); /* before fclose, so it was flushed */
        fclose(stream);
        free(output);
        free(expected);
    }
}

TEST(every_status_has_words_of_its_own)
{
    for (QMP_status_t status = QMP_ERROR; status < QMP_MAX_STATUS; status++)
        for (QMP_status_t other = status + 1; other <= QMP_MAX_STATUS; other++)
            CHECK(strcmp(QMP_error_string(status), QMP_error_string(other)) != 0);
    CHECK_CONTAINS(QMP_error_string(QMP_SUCCESS), "success");
    CHECK_CONTAINS(QMP_error_string((QMP_status_t)5), "unknown");
}

TEST(time_counts_seconds)
{
    double start = QMP_time();

    test_sleep(20000);
    CHECK(QMP_time() - start >= 0.02 && QMP_time() - start < 20);
}
