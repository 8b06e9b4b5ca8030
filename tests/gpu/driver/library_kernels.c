/* The host versions of the library's kernels. */
#include "mock_cuda.h"

#include "work_queue.h"

#include <string.h>

void host_version_of_pack_unpack(const struct kernel_thread *thread);
void host_version_of_serve(const struct kernel_thread *thread);
bool waits_for_host_serve(const struct kernel_thread *thread);
void host_version_of_count_start(const struct kernel_thread *thread);

const size_t parameter_of_pack_unpack = sizeof(struct pack_batch),
             parameter_of_serve = sizeof(struct serve_params),
             parameter_of_count_start = sizeof(void *);
const bool runs_by_block_pack_unpack = true, runs_by_block_serve = true;

/* Units that are adjacent in the layout are moved together, which is much quicker. */
static void move(const struct kernel_thread *thread, struct pack_desc desc)
{
    char *packed = desc.bytes ? thread->reach(desc.packed, desc.bytes) : NULL;

    if (desc.vector_count > 1)
        desc.vectors = (const void *)thread->reach((uintptr_t)desc.vectors,
                                                   desc.vector_count * sizeof *desc.vectors);
    for (uint64_t offset = 0, bytes; offset < desc.bytes; offset += bytes) {
        struct pack_vector vector = pack_vector_at(&desc, desc.start + offset);
        uint64_t address = pack_address(&desc, offset);

        bytes = vector.block - (desc.start + offset - vector.packed_start) % vector.block;
        bytes = bytes < desc.bytes - offset ? bytes : desc.bytes - offset;
        if ((address | (desc.packed + offset) | bytes) & (desc.unit - 1U))
            undefined("a kernel makes a misaligned access");
        if (pack_address(&desc, offset + bytes - desc.unit) != address + bytes - desc.unit)
            undefined("the last unit of a block is not where its first one leads");
        char *laid_out = thread->reach(address, bytes);

        memcpy(desc.unpacks ? laid_out : packed + offset, desc.unpacks ? packed + offset : laid_out,
               bytes);
    }
}

void host_version_of_pack_unpack(const struct kernel_thread *thread)
{
    if (thread->block == 0)
        move(thread, ((const struct pack_batch *)thread->parameter)->all[thread->row]);
}

static uint32_t *word_at(const struct kernel_thread *thread, const uint32_t *word)
{
    return word ? (void *)thread->reach((uintptr_t)word, sizeof *word) : NULL;
}

static struct serve_params params_of(const struct kernel_thread *thread)
{
    const struct serve_params *given = thread->parameter;

    if (!given->queue)
        return *given;
    return (struct serve_params){
        (void *)thread->reach((uintptr_t)given->queue, sizeof *given->queue),
        word_at(thread, given->claimed), word_at(thread, given->ended),
        word_at(thread, given->started), given->target};
}

void host_version_of_serve(const struct kernel_thread *thread)
{
    struct serve_params params = params_of(thread);
    enum serve_step step;
    uint32_t number;

    if (!params.queue)
        return;
    for (uint32_t target = serve_target(&params);
         (step = serve_look(&params, target, &number)) != SERVE_END;) {
        if (step == SERVE_NOTHING_YET) {
            mock_pause();
            continue;
        }
        struct work_item *item = &params.queue->items[number % WORK_ITEMS];

        move(thread, item->desc);
        word_store(&item->done, number);
    }
}

/* In a graph, its start may still be queued too. */
bool waits_for_host_serve(const struct kernel_thread *thread)
{
    struct serve_params params = params_of(thread);

    return params.ended && (params.started || !word_has_reached(params.ended, params.target));
}

void host_version_of_count_start(const struct kernel_thread *thread)
{
    const struct graph_counts *given = *(struct graph_counts *const *)thread->parameter;

    if (!given)
        return;
    struct graph_counts *counts = (void *)thread->reach((uintptr_t)given, sizeof *given);

    if (word_load(&counts->is_closed))
        undefined("a kernel traps");
    word_store(&counts->started, word_load(&counts->started) + 1);
}
