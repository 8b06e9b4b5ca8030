/*
 * QMP, QCD Message Passing. As with MPI's persistent requests, you declare a message once, and can
 * then start it and wait for it many times.
 *
 * A "node" is a rank, that is, one process of the job. Many functions have two forms: QMP_NAME acts
 * on the default communicator, and QMP_comm_NAME on the one that you pass.
 *
 * An error that a program can reasonably handle (no memory, a topology that does not fit) is
 * printed and returned. A usage error (a bad argument, a second start, a call before init, a
 * message that is longer than its receive) is printed and ends the job. If you have installed an
 * error function, a usage error calls it instead, and the call then returns the status or NULL and
 * has changed nothing. A dead peer or link calls the error function and then ends the job.
 */
#ifndef QMP_H_INCLUDED
#define QMP_H_INCLUDED

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/*
 * The release of this library, as (major * 1000 + minor) * 1000 + patch. QMP over MPI does not
 * define it, so a program for both can put "#ifdef QMP_RELEASE" around its use of qmp_ext.h.
 */
#define QMP_RELEASE 27001000

#ifdef __cplusplus
extern "C" {
#endif

typedef int QMP_bool_t;
#define QMP_TRUE 1
#define QMP_FALSE 0

typedef enum QMP_status {
    QMP_SUCCESS = 0,
    QMP_ERROR = 0x1001,
    QMP_NOT_INITED,
    QMP_RTENV_ERR,
    QMP_CPUINFO_ERR,
    QMP_NODEINFO_ERR,
    QMP_NOMEM_ERR,
    QMP_MEMSIZE_ERR,
    QMP_HOSTNAME_ERR,
    QMP_INITSVC_ERR,
    QMP_TOPOLOGY_EXISTS,
    QMP_CH_TIMEOUT,
    QMP_NOTSUPPORTED,
    QMP_SVC_BUSY,
    QMP_BAD_MESSAGE,
    QMP_INVALID_ARG,
    QMP_INVALID_TOPOLOGY,
    QMP_NONEIGHBOR_INFO,
    QMP_MEMSIZE_TOOBIG,
    QMP_BAD_MEMORY,
    QMP_NO_PORTS,
    QMP_NODE_OUTRANGE,
    QMP_CHDEF_ERR,
    QMP_MEMUSED_ERR,
    QMP_INVALID_OP,
    QMP_TIMEOUT,
    QMP_MAX_STATUS
} QMP_status_t;

typedef enum QMP_ictype {
    QMP_SWITCH = 0,
    QMP_GRID = 1,
    QMP_MESH = 1,
    QMP_FATTREE = 2
} QMP_ictype_t;

typedef enum QMP_thread_level {
    QMP_THREAD_SINGLE = 0,
    QMP_THREAD_FUNNELED,
    QMP_THREAD_SERIALIZED,
    QMP_THREAD_MULTIPLE
} QMP_thread_level_t;

typedef enum QMP_clear_to_send {
    QMP_CTS_DISABLED = -1,
    QMP_CTS_NOT_READY = 0,
    QMP_CTS_READY = 1
} QMP_clear_to_send_t;

#define QMP_ALIGN_ANY 0
#define QMP_ALIGN_DEFAULT 64
#define QMP_DEFAULT_MEMALIGN QMP_ALIGN_DEFAULT

#define QMP_MEM_NONCACHE 1
#define QMP_MEM_COMMS 2
#define QMP_MEM_FAST 4
#define QMP_MEM_DEFAULT (QMP_MEM_COMMS | QMP_MEM_FAST)
#define QMP_DEFAULT_MEMFLAGS QMP_MEM_DEFAULT

/* The header of QMP 2.5 has this too, and programs use it. */
#define _QMP_UNUSED_ARGUMENT(name) ((void)(name)) /* NOLINT(bugprone-reserved-identifier) */

typedef struct QMP_mem_struct QMP_mem_t;
typedef struct QMP_msgmem_struct *QMP_msgmem_t;
typedef struct QMP_msghandle_struct *QMP_msghandle_t;
typedef struct QMP_comm_struct *QMP_comm_t;

typedef void (*QMP_binary_func)(void *inout, void *in);
typedef QMP_status_t (*QMP_errfuncptr_t)(int code);

/* ---- Start and end ---- */

/*
 * Joins the job; without a launcher, that is a job of one node. `*provided` becomes `required`, as
 * every thread level is supported. `argc` and `argv` may point to 0 and NULL. These flags take the
 * following words that start with a digit, and are removed from `argv` with them:
 *
 *   -qmp-geom d0 d1 ...       the topology of the allocated communicator
 *   -qmp-alloc-map m0 m1 ...  the order of its axes, fastest first
 *   -qmp-logic-map m0 m1 ...  the same for a later QMP_declare_logical_topology
 *   -qmp-job j0 j1 ...        cuts the machine into that many jobs along each axis; without
 *                             -qmp-geom, one number of contiguous blocks of nodes
 */
QMP_status_t QMP_init_msg_passing(int *argc, char ***argv, QMP_thread_level_t required,
                                  QMP_thread_level_t *provided);

/* Returns true between init and finalize. */
QMP_bool_t QMP_is_initialized(void);

/*
 * Finishes every message whose send and receive have both been started, waits for all nodes, and
 * leaves the job. Allocated memory stays valid, and anything may still be freed. A second call does
 * nothing.
 */
void QMP_finalize_msg_passing(void);

/* Ends the whole job. The launcher exits with `code`, even if that is 0. */
void QMP_abort(int code);

/* Prints `message` as plain text, not as a format, and then calls QMP_abort. */
void QMP_abort_string(int code, const char *message);

/* ---- Communicators and jobs ---- */

/* Returns the communicator of all nodes that the launcher has started, like MPI_COMM_WORLD. */
QMP_comm_t QMP_comm_get_allocated(void);

/* Returns the communicator of this node's job. It has all nodes, unless -qmp-job is given. */
QMP_comm_t QMP_comm_get_job(void);

/* Returns the default communicator. At first it has the nodes of the job, and no topology. */
QMP_comm_t QMP_comm_get_default(void);

/* These make `comm` the allocated, job or default communicator. */
QMP_status_t QMP_comm_set_allocated(QMP_comm_t comm);
QMP_status_t QMP_comm_set_job(QMP_comm_t comm);
QMP_status_t QMP_comm_set_default(QMP_comm_t comm);

/*
 * A collective, like MPI_Comm_split. Nodes with the same color form a communicator, ordered by key
 * and then by their number in `comm`. The color must not be negative.
 */
QMP_status_t QMP_comm_split(QMP_comm_t comm, int color, int key, QMP_comm_t *result);

/*
 * Frees a communicator. Its handles stay valid, and it stays usable for as long as it is the
 * allocated, job or default communicator. NULL is allowed.
 */
QMP_status_t QMP_comm_free(QMP_comm_t comm);

/*
 * These return the number of colors in the split that made `comm`, and this node's color and key.
 */
int QMP_comm_get_number_of_colors(QMP_comm_t comm);
int QMP_comm_get_color(QMP_comm_t comm);
int QMP_comm_get_key(QMP_comm_t comm);

/*
 * These make `*result` point to an MPI_Comm with the same ranks, which is valid as long as `comm`
 * is. They need a library that was built with -DQMP_MPI=ON.
 */
QMP_status_t QMP_get_mpi_comm(QMP_comm_t comm, void **result);
QMP_status_t QMP_get_hidden_comm(QMP_comm_t comm, void **result);

/* Returns QMP_MESH if -qmp-geom is given, and otherwise QMP_SWITCH. */
QMP_ictype_t QMP_get_msg_passing_type(void);

/* These return the number of jobs, and this node's job. Jobs are numbered with axis 0 fastest. */
int QMP_get_number_of_jobs(void);
int QMP_get_job_number(void);

/*
 * These return the job communicator's topology. They return 0 and NULL unless both -qmp-geom and
 * -qmp-job are given.
 */
int QMP_get_number_of_job_geometry_dimensions(void);
const int *QMP_get_job_geometry(void);

/*
 * These return the allocated communicator's topology, and this node's coordinates in it. They
 * return 0 and NULL if it has no topology.
 */
int QMP_get_allocated_number_of_dimensions(void);
const int *QMP_get_allocated_dimensions(void);
const int *QMP_get_allocated_coordinates(void);

/* ---- Nodes ---- */

/* Returns the number of nodes, like MPI_Comm_size. */
int QMP_get_number_of_nodes(void);
int QMP_comm_get_number_of_nodes(QMP_comm_t comm);

/* Returns this node's number, counting from 0, like MPI_Comm_rank. */
int QMP_get_node_number(void);
int QMP_comm_get_node_number(QMP_comm_t comm);

/* Returns whether this is node 0. */
QMP_bool_t QMP_is_primary_node(void);
QMP_bool_t QMP_comm_is_primary_node(QMP_comm_t comm);

/* Returns the node that does input and output for `node`, which is always that node itself. */
int QMP_io_node(int node);

/* Returns the node that does input and output for the whole job, which is always node 0. */
int QMP_master_io_node(void);

/* ---- Logical topology ---- */

/*
 * Arranges the nodes as a periodic grid, numbered with axis 0 fastest. Every node must declare the
 * same grid. Returns QMP_INVALID_ARG if the extents do not multiply to the number of nodes, and
 * QMP_TOPOLOGY_EXISTS if there is a topology already. With 0 dimensions it declares nothing.
 */
QMP_status_t QMP_declare_logical_topology(const int dims[], int ndim);
QMP_status_t QMP_comm_declare_logical_topology(QMP_comm_t comm, const int dims[], int ndim);

/*
 * Does the same, but numbers the nodes with axis map[0] fastest, then map[1], and so on. `nmap`
 * must be `ndim`, or 0 for no map.
 */
QMP_status_t QMP_declare_logical_topology_map(const int dims[], int ndim, const int map[],
                                              int nmap);
QMP_status_t QMP_comm_declare_logical_topology_map(QMP_comm_t comm, const int dims[], int ndim,
                                                   const int map[], int nmap);

/* Returns whether a topology has been declared. */
QMP_bool_t QMP_logical_topology_is_declared(void);
QMP_bool_t QMP_comm_logical_topology_is_declared(QMP_comm_t comm);

/* Returns the topology's number of axes, or 0 if there is no topology. */
int QMP_get_logical_number_of_dimensions(void);
int QMP_comm_get_logical_number_of_dimensions(QMP_comm_t comm);

/* Returns the topology's extents, or NULL if there is no topology. */
const int *QMP_get_logical_dimensions(void);
const int *QMP_comm_get_logical_dimensions(QMP_comm_t comm);

/* Returns this node's coordinates, or NULL if there is no topology. */
const int *QMP_get_logical_coordinates(void);
const int *QMP_comm_get_logical_coordinates(QMP_comm_t comm);

/* Returns the coordinates of `node`, in memory that you must release with free. */
int *QMP_get_logical_coordinates_from(int node);
int *QMP_comm_get_logical_coordinates_from(QMP_comm_t comm, int node);

/* Stores the coordinates of `node` in `coords`. */
void QMP_get_logical_coordinates_from2(int coords[], int node);
void QMP_comm_get_logical_coordinates_from2(QMP_comm_t comm, int coords[], int node);

/* Returns the node at these coordinates, which wrap around. */
int QMP_get_node_number_from(const int coords[]);
int QMP_comm_get_node_number_from(QMP_comm_t comm, const int coords[]);

/*
 * Divides a lattice among the nodes. It uses the job geometry if there is one, and otherwise the
 * declared topology, padded with ones. Returns QMP_ERROR if the lattice does not fit, or if a
 * declared topology contradicts the job geometry.
 *
 * If there is neither, it declares a topology. It gives each prime factor of the number of nodes,
 * largest first, to the longest remaining axis that the factor divides. On a tie the later axis
 * wins, unless the earlier one is divided already.
 */
QMP_status_t QMP_layout_grid(const int lattice[], int ndim);

/*
 * These return the extents of one node's part of that lattice, and their product. They return NULL
 * and 0 before QMP_layout_grid.
 */
const int *QMP_get_subgrid_dimensions(void);
int QMP_get_number_of_subgrid_sites(void);

/* ---- Memory ---- */

/*
 * Allocates memory that is aligned to 64 bytes, or returns NULL if there is not enough. Any thread
 * may call it. Blocks of up to 8 MiB move fastest, because they are registered with the adapter
 * only once, and neighbours on the host copy directly from them.
 */
QMP_mem_t *QMP_allocate_memory(size_t bytes);

/* Does the same with any `alignment`. All `flags` except QMP_MEM_DEVICE are only hints. */
QMP_mem_t *QMP_allocate_aligned_memory(size_t bytes, size_t alignment, int flags);

/* Returns the address of the memory. */
void *QMP_get_memory_pointer(QMP_mem_t *memory);

/* Frees the memory. NULL is allowed. */
void QMP_free_memory(QMP_mem_t *memory);

/* ---- Message memory: a buffer and its layout, like an MPI datatype. Any memory works. ---- */

/* Describes one contiguous range. */
QMP_msgmem_t QMP_declare_msgmem(const void *base, size_t bytes);

/*
 * Describes `blocks` blocks of `block` bytes, whose starts are `stride` bytes apart. The stride may
 * be negative.
 */
QMP_msgmem_t QMP_declare_strided_msgmem(void *base, size_t block, int blocks, ptrdiff_t stride);

/* Describes `n` such strided layouts, one after the other. */
QMP_msgmem_t QMP_declare_strided_array_msgmem(void *base[], size_t block[], int blocks[],
                                              ptrdiff_t stride[], int n);

/*
 * Describes `n` blocks. Block i has `length[i]` elements, and starts `index[i]` elements after
 * `base`.
 */
QMP_msgmem_t QMP_declare_indexed_msgmem(void *base, int length[], int index[], int element_size,
                                        int n);

/* Frees a msgmem, before or after the handles that were declared on it. NULL is allowed. */
void QMP_free_msgmem(QMP_msgmem_t msgmem);

/*
 * ---- Handles ----
 *
 * There are no tags. From one node to another, a communicator has three match queues: one for
 * messages that go in the plus direction of any axis, one for the minus direction, and one for
 * send_to. The k-th send started in a queue matches the k-th receive started in it. The two layouts
 * may differ, and the receive may be longer. A buffer has to be valid only from a start until its
 * completion. `priority` is ignored.
 */

/* Declares a send to the next node along `axis` if `dir` > 0, and otherwise to the previous one. */
QMP_msghandle_t QMP_declare_send_relative(QMP_msgmem_t msgmem, int axis, int dir, int priority);
QMP_msghandle_t QMP_comm_declare_send_relative(QMP_comm_t comm, QMP_msgmem_t msgmem, int axis,
                                               int dir, int priority);

/*
 * Declares a receive from the next node along `axis` if `dir` > 0, and otherwise from the previous
 * one.
 */
QMP_msghandle_t QMP_declare_receive_relative(QMP_msgmem_t msgmem, int axis, int dir, int priority);
QMP_msghandle_t QMP_comm_declare_receive_relative(QMP_comm_t comm, QMP_msgmem_t msgmem, int axis,
                                                  int dir, int priority);

/* Declares a send to any node, including this one. */
QMP_msghandle_t QMP_declare_send_to(QMP_msgmem_t msgmem, int node, int priority);
QMP_msghandle_t QMP_comm_declare_send_to(QMP_comm_t comm, QMP_msgmem_t msgmem, int node,
                                         int priority);

/* Declares a receive from any node, including this one. */
QMP_msghandle_t QMP_declare_receive_from(QMP_msgmem_t msgmem, int node, int priority);
QMP_msghandle_t QMP_comm_declare_receive_from(QMP_comm_t comm, QMP_msgmem_t msgmem, int node,
                                              int priority);

/*
 * Merges the parts into one handle, which starts them in order and is complete when they all are.
 * You may not use or free the parts afterwards. A part may itself be a multiple.
 */
QMP_msghandle_t QMP_declare_multiple(QMP_msghandle_t parts[], int n);

/* Does the same as QMP_declare_multiple. */
QMP_msghandle_t QMP_declare_send_recv_pairs(QMP_msghandle_t parts[], int n);

/*
 * Frees a handle without waiting. If it is active, its messages run on and still use its buffers.
 * NULL is allowed.
 */
void QMP_free_msghandle(QMP_msghandle_t handle);

/*
 * Points a handle that is not active at another buffer. A strided array keeps its offsets from
 * base[0].
 */
QMP_status_t QMP_change_address(QMP_msghandle_t handle, void *base);

/* Does the same for each of the `n` messages of a multiple, in the order in which they start. */
QMP_status_t QMP_change_address_multiple(QMP_msghandle_t handle, void *base[], int n);

/* Hints that the peer's receive is ready. This library ignores it, and finds that out by itself. */
QMP_status_t QMP_clear_to_send(QMP_msghandle_t handle, QMP_clear_to_send_t readiness);

/*
 * Starts a handle that is not active. It never depends on a peer: it may poll for about a round
 * trip, so that the data moves while the program computes, and then returns.
 */
QMP_status_t QMP_start(QMP_msghandle_t handle);

/*
 * Waits until the handle's buffers may be used again, and moves all other messages meanwhile. A
 * send of up to 64 KiB completes even before its receive has started, if the receiver is in some
 * waiting call and has room to buffer it. Succeeds at once if the handle is not active.
 */
QMP_status_t QMP_wait(QMP_msghandle_t handle);

/* Waits for each of the handles, and returns the first error. */
QMP_status_t QMP_wait_all(QMP_msghandle_t all[], int n);

/* Polls once, like MPI_Test. If the handle is then complete, ends it as QMP_wait does. */
QMP_bool_t QMP_is_complete(QMP_msghandle_t handle);

/*
 * ---- Collectives ----
 *
 * All nodes must call the same collectives in the same order. For given inputs and a given number
 * of nodes, every node gets the same bits, in every run and with any transport or placement.
 */

/* Returns when all nodes have called it. */
QMP_status_t QMP_barrier(void);
QMP_status_t QMP_comm_barrier(QMP_comm_t comm);

/* Copies node 0's data to all others. */
QMP_status_t QMP_broadcast(void *data, size_t bytes);
QMP_status_t QMP_comm_broadcast(QMP_comm_t comm, void *data, size_t bytes);

/* Each replaces the value with its sum over all nodes. Integers wrap around. */
QMP_status_t QMP_sum_int(int *value);
QMP_status_t QMP_comm_sum_int(QMP_comm_t comm, int *value);
QMP_status_t QMP_sum_uint64_t(uint64_t *value);
QMP_status_t QMP_comm_sum_uint64_t(QMP_comm_t comm, uint64_t *value);
QMP_status_t QMP_sum_double(double *value);
QMP_status_t QMP_comm_sum_double(QMP_comm_t comm, double *value);
QMP_status_t QMP_sum_long_double(long double *value);
QMP_status_t QMP_comm_sum_long_double(QMP_comm_t comm, long double *value);

/* QMP_sum_float adds in double, and QMP_sum_double_extended in long double. Both round once. */
QMP_status_t QMP_sum_float(float *value);
QMP_status_t QMP_comm_sum_float(QMP_comm_t comm, float *value);
QMP_status_t QMP_sum_double_extended(double *value);
QMP_status_t QMP_comm_sum_double_extended(QMP_comm_t comm, double *value);

/* These replace each of `n` values with its sum over all nodes, in the values' own precision. */
QMP_status_t QMP_sum_float_array(float values[], int n);
QMP_status_t QMP_comm_sum_float_array(QMP_comm_t comm, float values[], int n);
QMP_status_t QMP_sum_double_array(double values[], int n);
QMP_status_t QMP_comm_sum_double_array(QMP_comm_t comm, double values[], int n);
QMP_status_t QMP_sum_long_double_array(long double values[], int n);
QMP_status_t QMP_comm_sum_long_double_array(QMP_comm_t comm, long double values[], int n);

/* These replace the value with the maximum or minimum over all nodes, or with NaN if any is NaN. */
QMP_status_t QMP_max_float(float *value);
QMP_status_t QMP_comm_max_float(QMP_comm_t comm, float *value);
QMP_status_t QMP_max_double(double *value);
QMP_status_t QMP_comm_max_double(QMP_comm_t comm, double *value);
QMP_status_t QMP_min_float(float *value);
QMP_status_t QMP_comm_min_float(QMP_comm_t comm, float *value);
QMP_status_t QMP_min_double(double *value);
QMP_status_t QMP_comm_min_double(QMP_comm_t comm, double *value);

/* Replaces the value with the exclusive or over all nodes. */
QMP_status_t QMP_xor_ulong(unsigned long *value);
QMP_status_t QMP_comm_xor_ulong(QMP_comm_t comm, unsigned long *value);

/*
 * Reduces with any associative function. The function always gets whole buffers, and `inout` holds
 * the value of the lower nodes.
 */
QMP_status_t QMP_binary_reduction(void *data, size_t bytes, QMP_binary_func function);
QMP_status_t QMP_comm_binary_reduction(QMP_comm_t comm, void *data, size_t bytes,
                                       QMP_binary_func function);

/*
 * Sends part i of `send` to node i, and receives part i of `receive` from it. The two buffers must
 * not overlap.
 */
QMP_status_t QMP_comm_alltoall(QMP_comm_t comm, char *receive, char *send, int bytes_per_node);

/* ---- Errors ---- */

/*
 * Installs a function that is called with the code before any error is returned. Returns the
 * previous function.
 */
QMP_errfuncptr_t QMP_set_error_function(QMP_errfuncptr_t function);

/* Returns a description of the status. */
const char *QMP_error_string(QMP_status_t status);

/*
 * Returns the status of the handle's last operation, or for NULL the last error outside any handle.
 */
QMP_status_t QMP_get_error_number(QMP_msghandle_t handle);

/* Returns a description of that status. */
const char *QMP_get_error_string(QMP_msghandle_t handle);

/*
 * ---- Output ----
 *
 * Each call prints and flushes one whole line, "QMP m<node>,n<nodes>@<host>: text", and returns the
 * length of the text. These work before init, too.
 */

/* Prints to stdout. */
int QMP_printf(const char *format, ...);

/* Prints to `stream`. */
int QMP_fprintf(FILE *stream, const char *format, ...);

/* Prints to stdout, and marks the line "info". */
int QMP_info(const char *format, ...);

/* Prints as QMP_info does, if the verbosity is at least `level`. */
int QMP_info_at(int level, const char *format, ...);

/* Prints to stderr, and marks the line "error". */
int QMP_error(const char *format, ...);

/* Prints as QMP_error does, and then ends the job with status 1. */
void QMP_error_exit(const char *format, ...);

/* Does the same, and names `node` as the one at fault. */
void QMP_fatal(int node, const char *format, ...);

/*
 * Sets the verbosity, from 0 to 4, and returns the previous level. The library's own diagnostics
 * use levels 1 to 3, and errors and warnings print at every level. The setting QMP_VERBOSE
 * overrides this call.
 */
int QMP_verbose(int level);

/* ---- Time and version ---- */

/* Returns the seconds since some fixed moment. */
double QMP_time(void);

/* At a level above 0, the library counts the time spent in it. Returns the previous level. */
int QMP_profcontrol(int level);

/* Returns that time in seconds, summed over all threads. */
double QMP_get_total_qmp_time(void);

/* Sets that time to zero. */
void QMP_reset_total_qmp_time(void);

/* Returns the version of the QMP API that this library implements, such as "2.5.3". */
const char *QMP_version_str(void);

/* Returns that version as (major * 1000 + minor) * 1000 + patch. */
int QMP_version_int(void);

#ifdef __cplusplus
}

extern "C++" {
inline void QMP_abort(int code, const char *message)
{
    QMP_abort_string(code, message);
}
}
#endif

#endif
