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

/* How messages travel to `node`: "self", "shm", "verbs", "ucx" or "tcp". It makes no connection. */
const char *QMP_get_transport(int node);

/* The name of the counter with this index, or NULL past the last. */
const char *QMP_get_counter_name(int index);

/* How often the named event has happened on this node. The manual lists the names. */
QMP_status_t QMP_get_counter(const char *name, uint64_t *value);

/* ---- GPUs ---- */

/*
 * Any msgmem, and a declared sum, may be in device or managed memory. This flag of
 * QMP_allocate_aligned_memory gives memory on the current GPU that is registered only once.
 */
#define QMP_MEM_DEVICE 0x10000

/*
 * The handle starts when the CUDA stream gets here, and matches in the order of this call. It may
 * be started again at once: each start runs when the one before is over. The host does not block.
 */
QMP_status_t QMP_start_on_stream(QMP_msghandle_t handle, void *stream);

/* Later work on the stream waits for all starts of the handle so far. The host does not block. */
QMP_status_t QMP_wait_on_stream(QMP_msghandle_t handle, void *stream);

/* ---- Hosts ---- */

/* This node's number among the ranks of its host, and their count, whatever the communicators. */
int QMP_get_local_rank(void);
int QMP_get_number_of_local_ranks(void);

/* Stores up to `n` of the nodes that are on this host, ascending, and returns how many there are.
 */
int QMP_get_local_nodes(int nodes[], int n);
int QMP_comm_get_local_nodes(QMP_comm_t comm, int nodes[], int n);

#define QMP_HOST_NAME_BYTES 65

/* The name of any node's host. It is no collective, and makes no connection. */
QMP_status_t QMP_get_host_name(int node, char name[QMP_HOST_NAME_BYTES]);
QMP_status_t QMP_comm_get_host_name(QMP_comm_t comm, int node, char name[QMP_HOST_NAME_BYTES]);

/*
 * A collective. Finds, for a lattice of up to 8 dimensions, the `dims` and `map` that leave the
 * least halo surface between hosts. It declares nothing: pass them to
 * QMP_declare_logical_topology_map. Returns QMP_ERROR if the lattice does not divide evenly.
 */
QMP_status_t QMP_propose_topology(const int lattice[], int ndim, int dims[], int map[]);
QMP_status_t QMP_comm_propose_topology(QMP_comm_t comm, const int lattice[], int ndim, int dims[],
                                       int map[]);

/* ---- Resources ---- */

typedef enum QMP_resource_kind {
    QMP_RESOURCE_CORE,      /* named by its hardware threads, as in "3,67" */
    QMP_RESOURCE_NUMA_NODE, /* by its number */
    QMP_RESOURCE_GPU,       /* by its PCI address, which cudaDeviceGetByPCIBusId takes */
    QMP_RESOURCE_ADAPTER    /* one port, as in "mlx5_0:1" */
} QMP_resource_kind_t;

typedef struct QMP_resource {
    char name[80];
    uint64_t bytes; /* of a NUMA node */
    int numa_node;  /* or -1 if it belongs to no single one */
    int threads;    /* of a core; of a nearest one, those that the node is bound to */
    QMP_bool_t
        is_nearest;       /* a core that the node is bound to, or else none of its kind is nearer */
    QMP_bool_t is_usable; /* false for a port that is down */
    int64_t reserved[4];
} QMP_resource_t;

/*
 * Stores up to `n` of the host's resources of one kind that this node may use, and returns how many
 * there are. It works before init too.
 */
int QMP_get_resources(QMP_resource_kind_t kind, QMP_resource_t resources[], int n);

/* A collective: the same for the resources of `node`. */
int QMP_comm_broadcast_resources(QMP_comm_t comm, int node, QMP_resource_kind_t kind,
                                 QMP_resource_t resources[], int n);

/*
 * Keeps only the resources with these indices, for good; of cores, at least one of the nearest.
 * Progress threads and allocated memory follow; the program's own threads stay where they are.
 * Ports are chosen at init, so only what is narrowed before it steers them, and adapters cannot be
 * narrowed after it.
 */
QMP_status_t QMP_narrow_resources(QMP_resource_kind_t kind, const int indices[], int n);

#ifdef __cplusplus
}
#endif

#endif
