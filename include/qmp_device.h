/*
 * Halo exchange from inside a kernel, or from any threads of the host. There is nothing to link:
 * all of it is inline code that works on the plain data which QMP_get_device_parts gives.
 *
 * A part is one send or one receive. Its messages are numbered in rounds from 0, and it has room
 * for two of them, so a sender can be two rounds ahead of its receiver.
 *
 *     to send:     buffer = QMP_device_send_buffer(part, round);  write;  QMP_device_ready(...)
 *     to receive:  buffer = QMP_device_wait(part, round);         read;   QMP_device_release(...)
 *
 * Any number of threads may share a message. Each says how many bytes it has dealt with, and the
 * one that completes the length passes the message on. One thread may speak for its block, if a
 * barrier of the block lies between its calls and the others' accesses.
 */
#ifndef QMP_DEVICE_H_INCLUDED
#define QMP_DEVICE_H_INCLUDED

#include <qmp_ext.h>
#include <sched.h>

#ifdef __CUDACC__
#define QMP_DEVICE_FUNCTION __host__ __device__ static inline
#else
#define QMP_DEVICE_FUNCTION static inline
#endif

/* ---- What the four functions at the end are made of. A program does not call these. ---- */

#ifdef __CUDA_ARCH__
QMP_DEVICE_FUNCTION uint32_t QMP_device_load_(const uint32_t *word)
{
    uint32_t value;

    asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

QMP_DEVICE_FUNCTION void QMP_device_store_(uint32_t *word, uint32_t value)
{
    asm volatile("st.release.sys.u32 [%0], %1;" : : "l"(word), "r"(value) : "memory");
}

QMP_DEVICE_FUNCTION uint64_t QMP_device_add_(uint64_t *count, uint64_t bytes)
{
    uint64_t before;

    asm volatile("atom.acq_rel.sys.add.u64 %0, [%1], %2;"
                 : "=l"(before)
                 : "l"(count), "l"(bytes)
                 : "memory");
    return before;
}

QMP_DEVICE_FUNCTION void QMP_device_pause_(void)
{
    __nanosleep(100);
}
#else
QMP_DEVICE_FUNCTION uint32_t QMP_device_load_(const uint32_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

QMP_DEVICE_FUNCTION void QMP_device_store_(uint32_t *word, uint32_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

QMP_DEVICE_FUNCTION uint64_t QMP_device_add_(uint64_t *count, uint64_t bytes)
{
    return __atomic_fetch_add(count, bytes, __ATOMIC_ACQ_REL);
}

QMP_DEVICE_FUNCTION void QMP_device_pause_(void)
{
    sched_yield();
}
#endif

/* The words of `status`, which the library watches. */
enum { QMP_DEVICE_WAITING_, QMP_DEVICE_OVERRUN_, QMP_DEVICE_STATUS_WORDS_ };

/* A wait that lasts says so, since nothing else could tell the user why the job has stopped. */
QMP_DEVICE_FUNCTION void *QMP_device_await_(const QMP_device_part_t *part, const uint32_t *words,
                                            uint32_t round, uint32_t value)
{
    enum { SPINS = 256, PAUSES_BEFORE_NOTE = 1024 };
    uint64_t looks = 0;

    for (; (int32_t)(QMP_device_load_(&words[round % 2]) - value) < 0; looks++) {
        if (looks >= SPINS)
            QMP_device_pause_();
        if (looks % PAUSES_BEFORE_NOTE == PAUSES_BEFORE_NOTE - 1)
            QMP_device_store_(&part->status[QMP_DEVICE_WAITING_], round << 1 | 1);
    }
    if (looks >= PAUSES_BEFORE_NOTE)
        QMP_device_store_(&part->status[QMP_DEVICE_WAITING_], 0);
    return part->slots + round % 2 * part->slot_bytes;
}

/*
 * The count is zero again before the store, which every use of it two rounds later waits for. This
 * compares the count from before the addition, since GCC 12 miscompiles a use of the sum here.
 */
QMP_DEVICE_FUNCTION void QMP_device_count_(const QMP_device_part_t *part, uint32_t *words,
                                           uint32_t round, size_t bytes)
{
    uint64_t *count = &part->counts[round % 2], others = part->bytes - bytes;

    if (!bytes)
        return;
    uint64_t before = QMP_device_add_(count, bytes);

    if (bytes > part->bytes || before > others) {
        QMP_device_store_(&part->status[QMP_DEVICE_OVERRUN_], 1);
    } else if (before == others) {
        QMP_device_add_(count, 0 - (uint64_t)part->bytes);
        QMP_device_store_(&words[round % 2], round + 1);
    }
}

/* ---- For a send ---- */

/* Waits until the message of two rounds ago has been taken, and returns where to write this one. */
QMP_DEVICE_FUNCTION void *QMP_device_send_buffer(const QMP_device_part_t *part, uint32_t round)
{
    return QMP_device_await_(part, part->emptied, round, round - 1);
}

/* Says that so many more bytes of the message have been written. */
QMP_DEVICE_FUNCTION void QMP_device_ready(const QMP_device_part_t *part, uint32_t round,
                                          size_t bytes)
{
    QMP_device_count_(part, part->filled, round, bytes);
}

/* ---- For a receive ---- */

/* Waits for the whole message, and returns where it is. Do not read it with __ldg. */
QMP_DEVICE_FUNCTION const void *QMP_device_wait(const QMP_device_part_t *part, uint32_t round)
{
    return QMP_device_await_(part, part->filled, round, round + 1);
}

/* Says that so many more bytes of the message are no longer needed. */
QMP_DEVICE_FUNCTION void QMP_device_release(const QMP_device_part_t *part, uint32_t round,
                                            size_t bytes)
{
    QMP_device_count_(part, part->emptied, round, bytes);
}

#endif
