/* What this library offers beyond QMP 2.5. */
#ifndef QMP_EXT_H_INCLUDED
#define QMP_EXT_H_INCLUDED

#include <qmp.h>

#ifdef __cplusplus
extern "C" {
#endif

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
