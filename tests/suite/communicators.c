/* Splits, roles, and the comm_ form of everything. */
#include "buffer.h"

#include <stdlib.h>

static QMP_comm_t split(QMP_comm_t parent, int color, int key)
{
    QMP_comm_t part = NULL;

    CHECK_OK(QMP_comm_split(parent, color, key, &part));
    return part;
}

TEST(the_first_communicators)
{
    QMP_comm_t first[] = {QMP_comm_get_allocated(), QMP_comm_get_job(), QMP_comm_get_default()};

    job_grid();
    for (size_t i = 0; i < COUNT_OF(first); i++) {
        CHECK_EQUAL(QMP_comm_get_node_number(first[i]), rank);
        CHECK_EQUAL(QMP_comm_get_number_of_nodes(first[i]), ranks);
        CHECK_EQUAL(QMP_comm_logical_topology_is_declared(first[i]), i == 2);
        CHECK_EQUAL(QMP_comm_get_number_of_colors(first[i]), 1);
    }
    CHECK_EQUAL(QMP_get_msg_passing_type(), QMP_SWITCH);
    CHECK(QMP_get_number_of_jobs() == 1 && QMP_get_job_number() == 0);
    CHECK(QMP_get_number_of_job_geometry_dimensions() == 0 && !QMP_get_job_geometry());
    CHECK(QMP_get_allocated_number_of_dimensions() == 0 && !QMP_get_allocated_dimensions());
    CHECK(!QMP_get_allocated_coordinates());
}

static int color_of(int node)
{
    return node % 3 * 1000000;
}

static int key_of(int node)
{
    return -(node / 4);
}

TEST(a_split_orders_by_key_and_then_by_the_parent)
{
    QMP_comm_t part = split(QMP_comm_get_default(), color_of(rank), key_of(rank));
    int size = QMP_comm_get_number_of_nodes(part), place = QMP_comm_get_node_number(part);
    int *members = test_allocate((size_t)size * sizeof *members);

    CHECK_EQUAL(size, (ranks + 2 - rank % 3) / 3);
    CHECK_EQUAL(QMP_comm_get_number_of_colors(part), ranks < 3 ? ranks : 3);
    CHECK(QMP_comm_get_color(part) == color_of(rank) && QMP_comm_get_key(part) == key_of(rank));
    CHECK_EQUAL(QMP_comm_is_primary_node(part), place == 0);
    CHECK_OK(QMP_comm_allgather(part, members, &rank, sizeof rank));
    CHECK_EQUAL(members[place], rank);
    for (int i = 1; i < size; i++) {
        int a = members[i - 1], b = members[i];

        CHECK(color_of(a) == color_of(b));
        CHECK(key_of(a) < key_of(b) || (key_of(a) == key_of(b) && a < b));
    }

    QMP_comm_t reversed = split(part, 0, -place);
    int first = rank;

    CHECK_OK(QMP_comm_free(part));
    CHECK_OK(QMP_comm_broadcast(reversed, &first, sizeof first));
    CHECK_EQUAL(first, members[size - 1]);
    CHECK_OK(QMP_comm_free(reversed));
    CHECK_OK(QMP_comm_free(NULL));
    free(members);
}

/* The communicator is freed first, and the messages are started crosswise. */
TEST(communicators_have_match_queues_of_their_own_and_handles_keep_them)
{
    QMP_comm_t reversed = split(QMP_comm_get_default(), 0, -rank);
    struct ring_pair plain = ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 20 * KIB),
                                               buffer_create(POOL, CONTIGUOUS, 20 * KIB));
    struct ring_pair other = {buffer_create(HEAP, CONTIGUOUS, 20 * KIB),
                              buffer_create(HEAP, CONTIGUOUS, 20 * KIB)};

    other.send = QMP_comm_declare_send_to(reversed, other.out.msgmem, ranks - 1 - next_rank, 0);
    other.receive =
        QMP_comm_declare_receive_from(reversed, other.in.msgmem, ranks - 1 - previous_rank, 0);
    CHECK_OK(QMP_comm_free(reversed));
    buffer_fill(&plain.out, seed_of(rank, 1));
    buffer_fill(&other.out, seed_of(rank, 2));
    QMP_msghandle_t all[] = {plain.send, other.send, other.receive, plain.receive};

    for (size_t i = 0; i < COUNT_OF(all); i++)
        CHECK_OK(QMP_start(all[i]));
    CHECK_OK(QMP_wait_all(all, COUNT_OF(all)));
    buffer_check(&plain.in, seed_of(previous_rank, 1), plain.in.bytes);
    buffer_check(&other.in, seed_of(previous_rank, 2), other.in.bytes);
    ring_pair_free(&plain);
    ring_pair_free(&other);
}

/* The RTS comes before the free on some rounds, and after it on the others. */
TEST(a_send_completes_although_its_receiver_has_freed_the_communicator)
{
    struct buffer out = buffer_create(POOL, CONTIGUOUS, 64 * KIB);

    for (int round = 0; round < 4 && ranks > 1; round++) {
        QMP_comm_t comm = split(QMP_comm_get_default(), 0, 0);
        QMP_msghandle_t send = rank ? NULL : QMP_comm_declare_send_to(comm, out.msgmem, 1, 0);

        if (send && round % 2)
            CHECK_OK(QMP_start(send));
        CHECK_OK(QMP_barrier());
        CHECK_OK(QMP_comm_free(comm));
        CHECK_OK(QMP_barrier());
        if (send && round % 2 == 0)
            CHECK_OK(QMP_start(send));
        if (send)
            CHECK_OK(QMP_wait(send));
        QMP_free_msghandle(send);
    }
    buffer_destroy(&out);
}

/* Rank 1 is left with a message that it has buffered, or with a send that it has freed. */
TEST(what_is_never_received_does_not_keep_a_communicator)
{
    struct buffer small = buffer_create(POOL, CONTIGUOUS, 64 * KIB);
    struct buffer large = buffer_create(POOL, CONTIGUOUS, 96 * KIB);

    for (int has_freed_send = false; has_freed_send <= true && ranks > 1; has_freed_send++) {
        QMP_comm_t comm = split(QMP_comm_get_default(), 0, 0);
        QMP_msghandle_t first = QMP_comm_declare_send_to(comm, small.msgmem, !rank, 0);
        QMP_msghandle_t second = rank ? NULL : QMP_comm_declare_send_to(comm, large.msgmem, 1, 0);

        if (rank == has_freed_send)
            CHECK_OK(QMP_start(first));
        if (rank == 0)
            CHECK_OK(QMP_wait(first));
        QMP_free_msghandle(first);
        CHECK_OK(QMP_barrier());
        CHECK_OK(QMP_comm_free(comm));
        CHECK_OK(QMP_barrier());
        if (second) {
            CHECK_OK(QMP_start(second));
            CHECK_OK(QMP_wait(second));
        }
        QMP_free_msghandle(second);
    }
    CHECK_OK(QMP_barrier());
    buffer_destroy(&small);
    buffer_destroy(&large);
}

TEST(a_map_sets_the_order_of_axes)
{
    QMP_comm_t comm = split(QMP_comm_get_default(), 0, 0);
    int across = ranks % 2 ? 1 : 2, dims[] = {across, 1, ranks / across}, filled[3], behind = -1;

    CHECK(!QMP_comm_get_logical_dimensions(comm) && !QMP_comm_get_logical_coordinates(comm));
    CHECK_OK(QMP_comm_declare_logical_topology_map(comm, dims, 3, (int[]){2, 1, 0}, 3));
    CHECK_EQUAL(QMP_comm_get_logical_number_of_dimensions(comm), 3);
    CHECK_EQUAL(QMP_comm_get_logical_dimensions(comm)[2], dims[2]);
    CHECK_EQUAL(QMP_comm_get_logical_coordinates(comm)[0], rank / dims[2]);
    QMP_comm_get_logical_coordinates_from2(comm, filled, next_rank);
    CHECK(filled[0] == next_rank / dims[2] && filled[2] == next_rank % dims[2]);
    CHECK_EQUAL(QMP_comm_get_node_number_from(comm, filled), next_rank);
    int *allocated = QMP_comm_get_logical_coordinates_from(comm, next_rank);

    CHECK(allocated[0] == filled[0] && allocated[2] == filled[2]);
    free(allocated);
    QMP_msgmem_t out = QMP_declare_msgmem(&rank, sizeof rank),
                 in = QMP_declare_msgmem(&behind, sizeof behind);
    QMP_msghandle_t shift = QMP_declare_multiple(
        (QMP_msghandle_t[]){QMP_comm_declare_send_relative(comm, out, 2, +1, 0),
                            QMP_comm_declare_receive_relative(comm, in, 2, -1, 0)},
        2);

    CHECK_OK(QMP_start(shift));
    CHECK_OK(QMP_wait(shift));
    CHECK_EQUAL(behind, rank % dims[2] ? rank - 1 : rank + dims[2] - 1);
    QMP_free_msghandle(shift);
    QMP_free_msgmem(out);
    QMP_free_msgmem(in);
    CHECK_OK(QMP_comm_free(comm));
}

TEST(a_communicator_keeps_its_roles_when_it_is_freed)
{
    QMP_comm_t allocated = QMP_comm_get_allocated(), job = QMP_comm_get_job(),
               original = QMP_comm_get_default();
    QMP_comm_t half = split(original, rank % 2, 0);
    int count = 1, size = (ranks + 1 - rank % 2) / 2;

    CHECK_OK(QMP_comm_declare_logical_topology(half, &size, 1));
    CHECK_OK(QMP_comm_set_default(half));
    CHECK_OK(QMP_comm_set_job(half));
    CHECK_OK(QMP_comm_set_allocated(half));
    CHECK_OK(QMP_comm_free(half));
    CHECK(QMP_comm_get_default() == half && QMP_comm_get_job() == half &&
          QMP_comm_get_allocated() == half);
    CHECK_OK(QMP_sum_int(&count));
    CHECK(count == size && QMP_get_number_of_nodes() == size && QMP_get_node_number() == rank / 2);
    CHECK(QMP_get_job_number() == rank % 2 && QMP_get_job_geometry()[0] == size);
    CHECK_EQUAL(QMP_get_allocated_coordinates()[0], rank / 2);

    /* A topology that is the job's geometry but for padding does not contradict it. */
    QMP_comm_t padded = split(half, 0, 0);

    CHECK_OK(QMP_comm_set_default(padded));
    CHECK_OK(QMP_declare_logical_topology((int[]){size, 1}, 2));
    CHECK(QMP_layout_grid((int[]){2 * size, 5}, 2) == QMP_SUCCESS &&
          QMP_get_number_of_subgrid_sites() == 10);
    CHECK_OK(QMP_comm_free(padded));
    CHECK_OK(QMP_comm_set_default(original));
    CHECK_OK(QMP_comm_set_job(job));
    CHECK_OK(QMP_comm_set_allocated(allocated));
    errors_begin();
    CHECK_REFUSED(QMP_comm_barrier(half), QMP_INVALID_ARG, "the communicator has been freed");
    CHECK_REFUSED(QMP_comm_free(half), QMP_INVALID_ARG, "the communicator has been freed");
    errors_end();
}

/* Each row is for one number of nodes; the expected grids follow the rule in qmp.h by hand. */
TEST(layout_grid_hands_out_prime_factors)
{
    static const struct {
        int nodes, lattice[4], grid[4];
    } rows[] = {
        {1, {4, 4, 4, 4}, {1, 1, 1, 1}},   {2, {8, 8, 8, 8}, {1, 1, 1, 2}},
        {2, {16, 8, 8, 9}, {2, 1, 1, 1}},  {3, {6, 8, 6, 4}, {1, 1, 3, 1}},
        {4, {8, 8, 8, 8}, {1, 1, 2, 2}},   {4, {16, 8, 8, 8}, {4, 1, 1, 1}},
        {5, {10, 5, 12, 4}, {5, 1, 1, 1}}, {6, {12, 8, 6, 4}, {3, 2, 1, 1}},
        {7, {4, 7, 14, 8}, {1, 1, 7, 1}},  {8, {8, 8, 8, 16}, {1, 1, 2, 4}},
    };
    QMP_comm_t original = QMP_comm_get_default();

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i].nodes > ranks)
            continue;
        QMP_comm_t comm = split(original, rank < rows[i].nodes, 0);
        int sites = 1;

        test_context("row %zu", i);
        CHECK_OK(QMP_comm_set_default(comm));
        for (int call = 0; call < 2 && rank < rows[i].nodes; call++)
            CHECK_OK(QMP_layout_grid(rows[i].lattice, 4));
        for (int axis = 0; axis < 4 && rank < rows[i].nodes; axis++) {
            CHECK_EQUAL(QMP_get_logical_dimensions()[axis], rows[i].grid[axis]);
            CHECK_EQUAL(QMP_get_subgrid_dimensions()[axis],
                        rows[i].lattice[axis] / rows[i].grid[axis]);
            sites *= QMP_get_subgrid_dimensions()[axis];
        }
        CHECK(rank >= rows[i].nodes || QMP_get_number_of_subgrid_sites() == sites);
        CHECK_OK(QMP_comm_set_default(original));
        CHECK_OK(QMP_comm_free(comm));
    }
}

TEST(layout_grid_pads_a_declared_topology_and_refuses_what_does_not_fit)
{
    QMP_comm_t original = QMP_comm_get_default(), comm = split(original, 0, 0);

    CHECK_OK(QMP_comm_set_default(comm));
    errors_begin();
    if (ranks > 1)
        CHECK_REFUSED(QMP_layout_grid((int[]){101, 103}, 2), QMP_ERROR, "cannot be divided");
    CHECK_REFUSED(QMP_layout_grid((int[]){ranks, 65536, 65536}, 3), QMP_ERROR, "more than");
    CHECK_REFUSED(QMP_layout_grid((int[]){ranks, 0}, 2), QMP_ERROR, "extent 0");
    CHECK(!QMP_logical_topology_is_declared());
    CHECK_OK(QMP_declare_logical_topology_map((int[]){1, ranks}, 2, NULL, 0));
    CHECK_OK(QMP_layout_grid((int[]){64, 2 * ranks, 3}, 3));
    CHECK(QMP_get_subgrid_dimensions()[1] == 2 && QMP_get_number_of_subgrid_sites() == 64 * 2 * 3);
    CHECK_REFUSED(QMP_layout_grid(&ranks, 1), QMP_ERROR, "has 1 dimensions");
    if (ranks > 1)
        CHECK_REFUSED(QMP_layout_grid((int[]){ranks, ranks + 1}, 2), QMP_ERROR, "does not divide");
    CHECK_EQUAL(QMP_get_number_of_subgrid_sites(), 64 * 2 * 3);
    errors_end();
    CHECK_OK(QMP_comm_set_default(original));
    CHECK_OK(QMP_comm_free(comm));
}
