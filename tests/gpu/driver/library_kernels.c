/* The host versions of the library's kernels. */
#include "mock_cuda.h"

#include "pack_desc.h"

#include <string.h>

void host_version_of_pack_unpack(const struct kernel_thread *thread);
const size_t parameter_of_pack_unpack = sizeof(struct pack_batch);

void host_version_of_pack_unpack(const struct kernel_thread *thread)
{
    struct pack_desc desc = ((const struct pack_batch *)thread->parameter)->all[thread->row];

    if (desc.vector_count > 1)
        desc.vectors = (const void *)thread->reach((uintptr_t)desc.vectors,
                                                   desc.vector_count * sizeof *desc.vectors);
    for (uint64_t position = thread->index * desc.unit; position < desc.bytes;
         position += thread->count * desc.unit) {
        uint64_t address = pack_address(&desc, position);
        char *packed = thread->reach(desc.packed + position, desc.unit),
             *laid_out = thread->reach(address, desc.unit);

        if ((address | (desc.packed + position)) % desc.unit)
            undefined("a kernel makes a misaligned access");
        memcpy(desc.unpacks ? laid_out : packed, desc.unpacks ? packed : laid_out, desc.unit);
    }
}
