#include "pattern.h"

#include "base/clock.h"
#include "bench/compute.h"
#include "bench/machine.h"

#include <inttypes.h>

void transfer_resize(struct transfer *transfer, size_t bytes)
{
    struct buffer *buffer = &transfer->buffer;

    *buffer = (struct buffer){NULL, bytes, bytes, 1, buffer->memory, buffer->spacing};
}

void transfer_allocate(const struct run *run, struct transfer *transfer)
{
    struct buffer *buffer = &transfer->buffer;

    if (!buffer_is_from_library(buffer)) {
        buffer_allocate(buffer, run->options);
        return;
    }
    buffer->start = buffer->shadow =
        calls.allocate_memory(buffer_span(buffer), &buffer->allocation);
    if (!buffer->start)
        bench_fatal("out of memory for a message of %zu bytes", buffer->bytes);
}

void transfer_release(const struct transfer *transfer)
{
    if (buffer_is_from_library(&transfer->buffer))
        calls.free_memory(transfer->buffer.allocation);
    else
        buffer_destroy(&transfer->buffer);
}

void *transfer_declare(struct transfer *transfer)
{
    transfer->msgmem = calls.declare_msgmem(&transfer->buffer);
    return transfer->handle = (transfer->is_send ? calls.declare_send : calls.declare_receive)(
               transfer->msgmem, transfer->peer);
}

void transfer_undeclare(const struct transfer *transfer)
{
    calls.free_handle(transfer->handle);
    calls.free_msgmem(transfer->msgmem);
}

void run_pack(struct run *run, const struct transfer *send)
{
    uint64_t start = clock_now();

    buffer_write(&send->buffer, ranks.own, send->tag, run->round);
    run->own_time += clock_now() - start;
}

void run_unpack(struct run *run, const struct transfer *receive)
{
    uint64_t start = clock_now();

    buffer_check(&receive->buffer, receive->peer.rank, receive->tag, run->round);
    run->own_time += clock_now() - start;
}

void run_compute(struct run *run, uint64_t multiplications)
{
    uint64_t start = clock_now();

    compute(multiplications);
    run->own_time += clock_now() - start;
}

void run_sum(const struct run *run)
{
    double common = (double)(run->round % 1000), count = ranks.count;
    double value = common + ranks.own;

    calls.sum_double(&value);
    if (value != count * common + count * (count - 1) / 2)
        bench_fatal("wrong result of a sum at rank %d on %s, in iteration %" PRIu64, ranks.own,
                    host_of(ranks.own), run->step);
}
