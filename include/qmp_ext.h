/* What this library offers beyond QMP 2.5. */
#ifndef QMP_EXT_H_INCLUDED
#define QMP_EXT_H_INCLUDED

#include <qmp.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Ends one active handle, as QMP_wait does, and gives its index; or -1 if none is active. */
QMP_status_t QMP_wait_any(QMP_msghandle_t all[], int n, int *index);

/*
 * A handle for a sum in place: start it, compute, and wait for it. It gives the same bits as
 * QMP_sum_double_array. Declaring is local; each start is a collective, in order with the others.
 */
QMP_msghandle_t QMP_declare_sum_double_array(double values[], int n);
QMP_msghandle_t QMP_comm_declare_sum_double_array(QMP_comm_t comm, double values[], int n);

/* Part i of `receive` becomes node i's `send`, which may be that very part. */
QMP_status_t QMP_comm_allgather(QMP_comm_t comm, void *receive, const void *send, size_t bytes);

/* Copies the data of node `root` to all others. */
QMP_status_t QMP_comm_broadcast_from(QMP_comm_t comm, void *data, size_t bytes, int root);

/* How messages travel to `node`: "self", "shm" or "verbs". It makes no connection. */
const char *QMP_get_transport(int node);

/* The name of the counter with this index, or NULL past the last. */
const char *QMP_get_counter_name(int index);

/* How often the named event has happened on this node. The manual lists the names. */
QMP_status_t QMP_get_counter(const char *name, uint64_t *value);

#ifdef __cplusplus
}
#endif

#endif
