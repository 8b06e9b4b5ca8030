/* What this library offers beyond QMP 2.5. */
#ifndef QMP_EXT_H_INCLUDED
#define QMP_EXT_H_INCLUDED

#include <qmp.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Returns the release of the library that is running, such as "27.1.0". It works before init. */
const char *QMP_release_str(void);

/* Returns that release in the form of QMP_RELEASE. */
int QMP_release_int(void);

/*
 * Waits for any one of the active handles, ends it as QMP_wait does, and stores its index. The
 * index is -1 if none is active.
 */
QMP_status_t QMP_wait_any(QMP_msghandle_t all[], int n, int *index);

/*
 * Declares a non-blocking sum in place: start the handle, compute, and wait for it. It gives the
 * same bits as QMP_sum_double_array. The declaration is local. Each start is a collective, so all
 * nodes must make it in the same order among their other collectives.
 */
QMP_msghandle_t QMP_declare_sum_double_array(double values[], int n);
QMP_msghandle_t QMP_comm_declare_sum_double_array(QMP_comm_t comm, double values[], int n);

/* Copies each node i's `send` to part i of `receive`. `send` may be the node's own part of it. */
QMP_status_t QMP_comm_allgather(QMP_comm_t comm, void *receive, const void *send, size_t bytes);

/* Copies the data of node `root` to all others. */
QMP_status_t QMP_comm_broadcast_from(QMP_comm_t comm, void *data, size_t bytes, int root);

/*
 * Returns the transport to `node`: "self", "shm", "verbs", "ucx" or "tcp". It makes no connection.
 */
const char *QMP_get_transport(int node);

/* Returns the name of the counter with this index, or NULL past the last one. */
const char *QMP_get_counter_name(int index);

/* Stores the value of one of this node's counters. docs/counters.md lists their names. */
QMP_status_t QMP_get_counter(const char *name, uint64_t *value);

/*
 * Matches the handle's messages with their partners once and for all. The partners' handles must be
 * bound too, and these calls match each other as starts would. The call does not wait for them, but
 * the handle's first start takes effect only when all have been made.
 */
QMP_status_t QMP_bind(QMP_msghandle_t handle);

/* ---- GPUs ---- */

/*
 * Any msgmem, and a declared sum, may be in device or managed memory. With this flag,
 * QMP_allocate_aligned_memory allocates on the current GPU, from a pool that is registered only
 * once.
 */
#define QMP_MEM_DEVICE 0x10000

/*
 * Starts the handle when the CUDA stream reaches this point. Its messages match in the order of the
 * calls. You may start it again at once, and each start then runs when the previous one has
 * finished. The host does not wait for the message, unless QMP_GPU_QUEUE_DEPTH starts are already
 * queued. For a bound handle, this call and the next can be captured in a CUDA graph.
 */
QMP_status_t QMP_start_on_stream(QMP_msghandle_t handle, void *stream);

/* Makes later work on the stream wait for all starts of the handle so far, without blocking. */
QMP_status_t QMP_wait_on_stream(QMP_msghandle_t handle, void *stream);

/* One message of a handle, for the functions of qmp_device.h. Copy it freely, also to a kernel. */
typedef struct QMP_device_part {
    size_t bytes; /* the message's length; the other members are the library's */
    size_t slot_bytes;
    char *slots;
    uint32_t *filled, *emptied;
    uint64_t *counts;
    uint32_t *status;
} QMP_device_part_t;

/*
 * Gives the `n` messages of a bound handle over to qmp_device.h, in the order in which they would
 * start. A message on a GPU is for the kernels of that GPU, and any other is for the host's
 * threads. The call returns when the partners have made it too, so put sends and receives in one
 * multiple.
 */
QMP_status_t QMP_get_device_parts(QMP_msghandle_t handle, QMP_device_part_t parts[], int n);

/* ---- Hosts ---- */

/*
 * These return this node's number among the ranks of its host, and the number of those ranks. They
 * do not depend on any communicator.
 */
int QMP_get_local_rank(void);
int QMP_get_number_of_local_ranks(void);

/*
 * Stores up to `n` of the nodes that are on this host, in ascending order, and returns how many
 * there are.
 */
int QMP_get_local_nodes(int nodes[], int n);
int QMP_comm_get_local_nodes(QMP_comm_t comm, int nodes[], int n);

#define QMP_HOST_NAME_BYTES 65

/* Stores the name of any node's host. It is not a collective, and makes no connection. */
QMP_status_t QMP_get_host_name(int node, char name[QMP_HOST_NAME_BYTES]);
QMP_status_t QMP_comm_get_host_name(QMP_comm_t comm, int node, char name[QMP_HOST_NAME_BYTES]);

/*
 * A collective. For a lattice of up to 8 dimensions, it finds the `dims` and `map` that leave the
 * least halo surface between hosts. It declares nothing, so pass them to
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
    uint64_t bytes;        /* the memory of a NUMA node */
    int numa_node;         /* -1 if the resource belongs to no single NUMA node */
    int threads;           /* a core's hardware threads; if it is nearest, only those bound to */
    QMP_bool_t is_nearest; /* the node is bound to this core, or none of this kind is nearer */
    QMP_bool_t is_usable;  /* false for a port that is down */
    int64_t reserved[4];
} QMP_resource_t;

/*
 * Stores up to `n` of the host's resources of one kind that this node may use, and returns how many
 * there are. It works before init too.
 */
int QMP_get_resources(QMP_resource_kind_t kind, QMP_resource_t resources[], int n);

/* A collective that does the same for the resources of `node`. */
int QMP_comm_broadcast_resources(QMP_comm_t comm, int node, QMP_resource_kind_t kind,
                                 QMP_resource_t resources[], int n);

/*
 * Keeps only the resources with these indices, and cannot be undone. Of the cores, you must keep at
 * least one of the nearest. Progress threads and allocated memory move to what is kept, but the
 * program's own threads stay where they are. Ports are chosen at init, so only a call before init
 * affects them, and you cannot narrow the adapters after it.
 */
QMP_status_t QMP_narrow_resources(QMP_resource_kind_t kind, const int indices[], int n);

#ifdef __cplusplus
}
#endif

#endif
