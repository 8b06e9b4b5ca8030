/*
 * A replay of what QUDA declares. Each field has 32 handles on the device and 32 in pinned memory,
 * by rank: a send and a receive for two buffers, four axes and two directions. They all lie in the
 * same four buffers of each kind, which are freed and allocated again when a field needs more.
 */
#include "gpu_support.h"

#include <stdlib.h>

enum { BUFFERS = 4, FACES = 8, RECEIVES = 0, SENDS = 2 };
enum place { ON_GPU, ON_HOST, PLACES };

struct ghosts {
    char *buffers[PLACES][BUFFERS];
};

struct field {
    size_t face_bytes;
    QMP_msghandle_t handles[PLACES][BUFFERS][FACES];
};

static struct ghosts allocate_ghosts(size_t face_bytes)
{
    struct ghosts ghosts;
    CUdeviceptr address;

    test_stream();
    for (size_t i = 0; i < BUFFERS; i++) {
        CHECK_CUDA(cuMemAlloc(&address, FACES * face_bytes));
        ghosts.buffers[ON_GPU][i] = (char *)(uintptr_t)address;
        CHECK((ghosts.buffers[ON_HOST][i] = aligned_alloc(4 * KIB, FACES * face_bytes)));
        CHECK_CUDA(cuMemHostRegister(ghosts.buffers[ON_HOST][i], FACES * face_bytes, 0));
    }
    return ghosts;
}

static void free_ghosts(const struct ghosts *ghosts)
{
    for (size_t i = 0; i < BUFFERS; i++) {
        CHECK_CUDA(cuMemFree((uintptr_t)ghosts->buffers[ON_GPU][i]));
        CHECK_CUDA(cuMemHostUnregister(ghosts->buffers[ON_HOST][i]));
        free(ghosts->buffers[ON_HOST][i]);
    }
}

static struct field create_field(const struct ghosts *ghosts, size_t face_bytes)
{
    struct field field = {face_bytes};

    for (size_t i = 0; i < (size_t)PLACES * BUFFERS * FACES; i++) {
        size_t place = i / FACES / BUFFERS, buffer = i / FACES % BUFFERS, face = i % FACES;
        QMP_msgmem_t msgmem =
            QMP_declare_msgmem(ghosts->buffers[place][buffer] + face * face_bytes, face_bytes);

        field.handles[place][buffer][face] =
            buffer >= SENDS ? QMP_declare_send_to(msgmem, next_rank, 0)
                            : QMP_declare_receive_from(msgmem, previous_rank, 0);
        CHECK(field.handles[place][buffer][face]);
        QMP_free_msgmem(msgmem);
    }
    return field;
}

static void destroy_field(const struct field *field)
{
    for (size_t i = 0; i < (size_t)PLACES * BUFFERS * FACES; i++)
        QMP_free_msghandle(field->handles[i / FACES / BUFFERS][i / FACES % BUFFERS][i % FACES]);
}

/* Receives first, and then all are polled in turn. */
static void exchange(const struct ghosts *ghosts, const struct field *field, enum place place,
                     size_t which, size_t faces)
{
    static uint64_t round;
    size_t bytes = faces * field->face_bytes;
    char *data = test_allocate(bytes);

    bytes_fill(data, bytes, seed_of(rank, ++round));
    device_buffers->copy(ghosts->buffers[place][SENDS + which], data, bytes);
    for (size_t i = 0; i < 2 * faces; i++)
        CHECK_OK(
            QMP_start(field->handles[place][(i < faces ? RECEIVES : SENDS) + which][i % faces]));
    for (size_t complete = 0; complete < 2 * faces;) {
        complete = 0;
        for (size_t i = 0; i < 2 * faces; i++)
            complete += QMP_is_complete(
                            field->handles[place][(i % 2 ? RECEIVES : SENDS) + which][i / 2]) != 0;
    }
    device_buffers->copy(data, ghosts->buffers[place][RECEIVES + which], bytes);
    bytes_check(data, bytes, seed_of(previous_rank, round));
    free(data);
}

/* Each temporary field is declared, exchanged once and freed. */
static void use_fields(const struct ghosts *ghosts, const struct field *kept, enum place place)
{
    for (size_t i = 0; i < 4; i++) {
        struct field temporary = create_field(ghosts, kept->face_bytes / (1 + i % 2));

        exchange(ghosts, i < 2 ? kept : &temporary, place, i % 2, FACES);
        destroy_field(&temporary);
    }
}

/* At 32^4: a spinor's face of 1.5 MiB, and an extended gauge field's of 51 MiB. */
TEST(a_replay_of_quda_pins_little_and_registers_each_allocation_once)
{
    const char *sanitizers = getenv("TEST_SANITIZED");
    size_t scale = getenv("TEST_IN_GUEST") || (sanitizers && *sanitizers) ? 32 : 1;
    size_t spinor_bytes = 1536 * KIB / scale, gauge_bytes = 51 * MIB / scale;
    struct ghosts ghosts = allocate_ghosts(spinor_bytes);
    uint64_t pinned = counter("gpu_pinned_bytes"), registrations = counter("registrations");
    uint64_t synchronizing = mock() ? mock()->synchronizing_calls : 0;
    struct field spinor = create_field(&ghosts, spinor_bytes);

    CHECK_EQUAL(counter("gpu_pinned_bytes"), pinned);
    CHECK_EQUAL(counter("registrations"), registrations);
    CHECK(!mock() || mock()->synchronizing_calls == synchronizing);
    use_fields(&ghosts, &spinor, ON_GPU);
    CHECK(!path_is("direct") || counter("registrations") == registrations + BUFFERS);
    use_fields(&ghosts, &spinor, ON_HOST);
    registrations = counter("registrations");
    use_fields(&ghosts, &spinor, ON_GPU);
    CHECK_EQUAL(counter("registrations"), registrations);

    free_ghosts(&ghosts);
    ghosts = allocate_ghosts(gauge_bytes);
    for (int i = 0; i < 2; i++) {
        struct field gauge = create_field(&ghosts, gauge_bytes);

        if (i == 0)
            exchange(&ghosts, &gauge, ON_GPU, 0, 1);
        destroy_field(&gauge);
    }
    CHECK(!path_is("direct") || counter("registrations") == registrations + 2);
    CHECK(counter("gpu_pinned_bytes") - pinned <= 64 * MIB);
    free_ghosts(&ghosts);
    destroy_field(&spinor);
}
