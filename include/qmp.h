/*
 * QMP, QCD Message Passing: declare a message once, then start it and wait for it again and again.
 *
 * A "node" is a rank: one process of the job. A function that also exists as QMP_comm_NAME acts on
 * the default communicator, and that form on the one that it is given.
 *
 * Errors. What a program can reasonably handle (no memory, a topology that does not fit) is printed
 * and returned. A usage error (a bad argument, a second start, a call before init, a message that
 * is longer than its receive) is printed and ends the job, unless an error function is installed:
 * then that is called, and the status or NULL is returned with nothing changed. A dead peer or link
 * calls the error function and then ends the job.
 */
#ifndef QMP_H_INCLUDED
#define QMP_H_INCLUDED

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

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

/* True between init and finalize. */
QMP_bool_t QMP_is_initialized(void);

/*
 * Finishes every message whose send and receive have both been started, waits for all nodes, and
 * leaves the job. Allocated memory stays valid, and anything may still be freed. A second call does
 * nothing.
 */
void QMP_finalize_msg_passing(void);

/* Ends every node. The launcher exits with `code`, even if that is 0. */
void QMP_abort(int code);

/* Prints `message`, which is no format, and then does the same. */
void QMP_abort_string(int code, const char *message);

/* ---- Communicators and jobs ---- */

/* All nodes that the launcher has started. */
QMP_comm_t QMP_comm_get_allocated(void);

/* The nodes of this node's job: all of them, unless -qmp-job is given. */
QMP_comm_t QMP_comm_get_job(void);

/* At first it has the nodes of the job, and no topology. */
QMP_comm_t QMP_comm_get_default(void);

/* Each gives the role to another communicator. */
QMP_status_t QMP_comm_set_allocated(QMP_comm_t comm);
QMP_status_t QMP_comm_set_job(QMP_comm_t comm);
QMP_status_t QMP_comm_set_default(QMP_comm_t comm);

/*
 * Collective. Nodes with the same color, which is not negative, form a communicator, in order of
 * key and then of their number in `comm`.
 */
QMP_status_t QMP_comm_split(QMP_comm_t comm, int color, int key, QMP_comm_t *result);

/* Its handles stay valid, and so does a role that it has. NULL is allowed. */
QMP_status_t QMP_comm_free(QMP_comm_t comm);

/* Of the split that made it: how many distinct colors there were, and this node's color and key. */
int QMP_comm_get_number_of_colors(QMP_comm_t comm);
int QMP_comm_get_color(QMP_comm_t comm);
int QMP_comm_get_key(QMP_comm_t comm);

/*
 * Each makes `*result` point to an MPI_Comm with the same ranks, valid as long as `comm`. They need
 * a library that was built with -DQMP_MPI=ON.
 */
QMP_status_t QMP_get_mpi_comm(QMP_comm_t comm, void **result);
QMP_status_t QMP_get_hidden_comm(QMP_comm_t comm, void **result);

/* QMP_MESH with -qmp-geom, and else QMP_SWITCH. */
QMP_ictype_t QMP_get_msg_passing_type(void);

/* How many jobs there are, and which is this node's. They count with axis 0 fastest. */
int QMP_get_number_of_jobs(void);
int QMP_get_job_number(void);

/* The job communicator's topology: 0 and NULL, unless both -qmp-geom and -qmp-job are given. */
int QMP_get_number_of_job_geometry_dimensions(void);
const int *QMP_get_job_geometry(void);

/* The allocated communicator's topology, and this node's place in it: 0 and NULL without one. */
int QMP_get_allocated_number_of_dimensions(void);
const int *QMP_get_allocated_dimensions(void);
const int *QMP_get_allocated_coordinates(void);

/* ---- Nodes ---- */

/* How many nodes there are. */
int QMP_get_number_of_nodes(void);
int QMP_comm_get_number_of_nodes(QMP_comm_t comm);

/* This node's number, from 0. */
int QMP_get_node_number(void);
int QMP_comm_get_node_number(QMP_comm_t comm);

/* Whether this is node 0. */
QMP_bool_t QMP_is_primary_node(void);
QMP_bool_t QMP_comm_is_primary_node(QMP_comm_t comm);

/* The node that does input and output for `node`, which is that node itself. */
int QMP_io_node(int node);

/* The node that does input and output for the whole job: 0. */
int QMP_master_io_node(void);

/* ---- Logical topology ---- */

/*
 * Arranges the nodes as a periodic grid, numbered with axis 0 fastest. Every node declares the same
 * one. Returns QMP_INVALID_ARG if the extents do not multiply to the number of nodes, and
 * QMP_TOPOLOGY_EXISTS if there is a topology already. With 0 dimensions it declares nothing.
 */
QMP_status_t QMP_declare_logical_topology(const int dims[], int ndim);
QMP_status_t QMP_comm_declare_logical_topology(QMP_comm_t comm, const int dims[], int ndim);

/* The same with axis map[0] fastest, then map[1], and so on. `nmap` is `ndim`, or 0 for no map. */
QMP_status_t QMP_declare_logical_topology_map(const int dims[], int ndim, const int map[],
                                              int nmap);
QMP_status_t QMP_comm_declare_logical_topology_map(QMP_comm_t comm, const int dims[], int ndim,
                                                   const int map[], int nmap);

/* Whether a topology has been declared. */
QMP_bool_t QMP_logical_topology_is_declared(void);
QMP_bool_t QMP_comm_logical_topology_is_declared(QMP_comm_t comm);

/* Its number of axes, or 0. */
int QMP_get_logical_number_of_dimensions(void);
int QMP_comm_get_logical_number_of_dimensions(QMP_comm_t comm);

/* Its extents, or NULL. */
const int *QMP_get_logical_dimensions(void);
const int *QMP_comm_get_logical_dimensions(QMP_comm_t comm);

/* This node's coordinates, or NULL. */
const int *QMP_get_logical_coordinates(void);
const int *QMP_comm_get_logical_coordinates(QMP_comm_t comm);

/* The coordinates of `node`, in memory that the caller releases with free. */
int *QMP_get_logical_coordinates_from(int node);
int *QMP_comm_get_logical_coordinates_from(QMP_comm_t comm, int node);

/* The same, into `coords`. */
void QMP_get_logical_coordinates_from2(int coords[], int node);
void QMP_comm_get_logical_coordinates_from2(QMP_comm_t comm, int coords[], int node);

/* The node at these coordinates, which wrap around. */
int QMP_get_node_number_from(const int coords[]);
int QMP_comm_get_node_number_from(QMP_comm_t comm, const int coords[]);

/*
 * Divides a lattice among the nodes: by the job geometry if there is one, else by the declared
 * topology, padded with ones. Else it declares a topology: each prime factor of the number of
 * nodes, largest first, goes to the longest remaining axis that it divides; on a tie the later axis
 * wins, unless the earlier one is divided already. Returns QMP_ERROR if the lattice does not fit,
 * or if a declared topology contradicts the job geometry.
 */
QMP_status_t QMP_layout_grid(const int lattice[], int ndim);

/* The extents of one node's part of that lattice, and their product. NULL and 0 before. */
const int *QMP_get_subgrid_dimensions(void);
int QMP_get_number_of_subgrid_sites(void);

/* ---- Memory ---- */

/*
 * Like malloc, for any thread and aligned to 64 bytes; NULL if there is not enough. Blocks of up to
 * 8 MiB move fastest: they are registered with the adapter once, and neighbours on the host copy
 * straight from them.
 */
QMP_mem_t *QMP_allocate_memory(size_t bytes);

/* The same at a multiple of any `alignment`. All `flags` but QMP_MEM_DEVICE are hints. */
QMP_mem_t *QMP_allocate_aligned_memory(size_t bytes, size_t alignment, int flags);

/* Where the memory is. */
void *QMP_get_memory_pointer(QMP_mem_t *memory);

/* Gives the memory back. NULL is allowed. */
void QMP_free_memory(QMP_mem_t *memory);

/* ---- Message memory: where a message's bytes are. Any memory will do. ---- */

/* One contiguous range. */
QMP_msgmem_t QMP_declare_msgmem(const void *base, size_t bytes);

/* `blocks` blocks of `block` bytes, whose starts are `stride` bytes apart. It may be negative. */
QMP_msgmem_t QMP_declare_strided_msgmem(void *base, size_t block, int blocks, ptrdiff_t stride);

/* `n` such strided layouts, one after the other. */
QMP_msgmem_t QMP_declare_strided_array_msgmem(void *base[], size_t block[], int blocks[],
                                              ptrdiff_t stride[], int n);

/* `n` blocks, each `length[i]` elements long and `index[i]` elements from `base`. */
QMP_msgmem_t QMP_declare_indexed_msgmem(void *base, int length[], int index[], int element_size,
                                        int n);

/* May come before or after its handles are freed. NULL is allowed. */
void QMP_free_msgmem(QMP_msgmem_t msgmem);

/*
 * ---- Handles ----
 *
 * There are no tags. Between two nodes there are three match queues each way: one for messages that
 * go in the plus direction of any axis, one for the minus direction, and one for send_to. The k-th
 * send started on a queue matches the k-th receive started on it. The two layouts may differ, and
 * the receive may be longer. A buffer has to be valid only from a start to its completion.
 * `priority` is ignored.
 */

/* To the next node along `axis` if `dir` is positive, and else to the previous one. */
QMP_msghandle_t QMP_declare_send_relative(QMP_msgmem_t msgmem, int axis, int dir, int priority);
QMP_msghandle_t QMP_comm_declare_send_relative(QMP_comm_t comm, QMP_msgmem_t msgmem, int axis,
                                               int dir, int priority);

/* From the next node along `axis` if `dir` is positive, and else from the previous one. */
QMP_msghandle_t QMP_declare_receive_relative(QMP_msgmem_t msgmem, int axis, int dir, int priority);
QMP_msghandle_t QMP_comm_declare_receive_relative(QMP_comm_t comm, QMP_msgmem_t msgmem, int axis,
                                                  int dir, int priority);

/* To any node, this one included. */
QMP_msghandle_t QMP_declare_send_to(QMP_msgmem_t msgmem, int node, int priority);
QMP_msghandle_t QMP_comm_declare_send_to(QMP_comm_t comm, QMP_msgmem_t msgmem, int node,
                                         int priority);

/* From any node, this one included. */
QMP_msghandle_t QMP_declare_receive_from(QMP_msgmem_t msgmem, int node, int priority);
QMP_msghandle_t QMP_comm_declare_receive_from(QMP_comm_t comm, QMP_msgmem_t msgmem, int node,
                                              int priority);

/*
 * One handle that starts all the parts in order, and is complete when they all are. It consumes
 * them: they may not be used or freed afterwards. Parts may be multiples themselves.
 */
QMP_msghandle_t QMP_declare_multiple(QMP_msghandle_t parts[], int n);

/* The same as QMP_declare_multiple. */
QMP_msghandle_t QMP_declare_send_recv_pairs(QMP_msghandle_t parts[], int n);

/* Never waits: the messages of an active handle run on, and use its buffers. NULL is allowed. */
void QMP_free_msghandle(QMP_msghandle_t handle);

/* Moves the buffer of a handle that is not active. A strided array keeps its offsets from base[0].
 */
QMP_status_t QMP_change_address(QMP_msghandle_t handle, void *base);

/* The same for each of the `n` messages of a multiple, in the order in which they start. */
QMP_status_t QMP_change_address_multiple(QMP_msghandle_t handle, void *base[], int n);

/* A hint that the peer's receive is ready. This library finds that out by itself. */
QMP_status_t QMP_clear_to_send(QMP_msghandle_t handle, QMP_clear_to_send_t readiness);

/* Starts a handle that is not active. It never waits for a peer. */
QMP_status_t QMP_start(QMP_msghandle_t handle);

/*
 * Waits until the handle's buffers may be used again, and moves all other messages meanwhile. A
 * send of up to 64 KiB needs no receive for that, only a receiver that waits for something.
 * Succeeds at once if the handle is not active.
 */
QMP_status_t QMP_wait(QMP_msghandle_t handle);

/* Waits for each of the handles, and returns the first error. */
QMP_status_t QMP_wait_all(QMP_msghandle_t all[], int n);

/* Moves all messages a little. If the handle is then complete, ends it as QMP_wait does. */
QMP_bool_t QMP_is_complete(QMP_msghandle_t handle);

/*
 * ---- Collectives ----
 *
 * All nodes call the same ones in the same order. For given inputs and a given number of nodes,
 * every node gets the same bits, on every run, transport and placement.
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

/* These add in double and in long double, and round once. */
QMP_status_t QMP_sum_float(float *value);
QMP_status_t QMP_comm_sum_float(QMP_comm_t comm, float *value);
QMP_status_t QMP_sum_double_extended(double *value);
QMP_status_t QMP_comm_sum_double_extended(QMP_comm_t comm, double *value);

/* Sums of each of `n` values, in their own precision. */
QMP_status_t QMP_sum_float_array(float values[], int n);
QMP_status_t QMP_comm_sum_float_array(QMP_comm_t comm, float values[], int n);
QMP_status_t QMP_sum_double_array(double values[], int n);
QMP_status_t QMP_comm_sum_double_array(QMP_comm_t comm, double values[], int n);
QMP_status_t QMP_sum_long_double_array(long double values[], int n);
QMP_status_t QMP_comm_sum_long_double_array(QMP_comm_t comm, long double values[], int n);

/* The greatest or least of the nodes' values; a NaN, if any of them is one. */
QMP_status_t QMP_max_float(float *value);
QMP_status_t QMP_comm_max_float(QMP_comm_t comm, float *value);
QMP_status_t QMP_max_double(double *value);
QMP_status_t QMP_comm_max_double(QMP_comm_t comm, double *value);
QMP_status_t QMP_min_float(float *value);
QMP_status_t QMP_comm_min_float(QMP_comm_t comm, float *value);
QMP_status_t QMP_min_double(double *value);
QMP_status_t QMP_comm_min_double(QMP_comm_t comm, double *value);

/* The exclusive or of the nodes' values. */
QMP_status_t QMP_xor_ulong(unsigned long *value);
QMP_status_t QMP_comm_xor_ulong(QMP_comm_t comm, unsigned long *value);

/*
 * A reduction by any associative function. It always gets whole buffers, with the value of the
 * lower nodes in `inout`.
 */
QMP_status_t QMP_binary_reduction(void *data, size_t bytes, QMP_binary_func function);
QMP_status_t QMP_comm_binary_reduction(QMP_comm_t comm, void *data, size_t bytes,
                                       QMP_binary_func function);

/* Part i of `send` goes to node i, and part i of `receive` comes from it. They may not overlap. */
QMP_status_t QMP_comm_alltoall(QMP_comm_t comm, char *receive, char *send, int bytes_per_node);

/* ---- Errors ---- */

/* Installs the function that is called with the code before any error is returned; gives the last.
 */
QMP_errfuncptr_t QMP_set_error_function(QMP_errfuncptr_t function);

/* A status in words. */
const char *QMP_error_string(QMP_status_t status);

/* The status of the handle's last operation. For NULL, the last error outside any handle. */
QMP_status_t QMP_get_error_number(QMP_msghandle_t handle);

/* The same in words. */
const char *QMP_get_error_string(QMP_msghandle_t handle);

/*
 * ---- Output ----
 *
 * Each call prints and flushes one whole line, "QMP m<node>,n<nodes>@<host>: text", and returns the
 * length of the text. These work before init, too.
 */

/* To stdout. */
int QMP_printf(const char *format, ...);

/* To `stream`. */
int QMP_fprintf(FILE *stream, const char *format, ...);

/* To stdout, marked "info". */
int QMP_info(const char *format, ...);

/* QMP_info, if the verbosity is at least `level`. */
int QMP_info_at(int level, const char *format, ...);

/* To stderr, marked "error". */
int QMP_error(const char *format, ...);

/* QMP_error, and then ends the job with status 1. */
void QMP_error_exit(const char *format, ...);

/* The same, naming `node` as the one at fault. */
void QMP_fatal(int node, const char *format, ...);

/*
 * Sets how much the library says about itself, from 0 to 4, and returns the previous level.
 * QMP_VERBOSE in the environment overrides it. Errors and warnings print at every level.
 */
int QMP_verbose(int level);

/* ---- Time and version ---- */

/* Seconds since some fixed moment. */
double QMP_time(void);

/* Above level 0, the time spent inside the library is counted. Returns the previous level. */
int QMP_profcontrol(int level);

/* That time in seconds, summed over threads. */
double QMP_get_total_qmp_time(void);

/* Sets it to zero. */
void QMP_reset_total_qmp_time(void);

/* The level of the QMP API that this library implements, such as "2.5.3". */
const char *QMP_version_str(void);

/* The same as (major * 1000 + minor) * 1000 + patch. */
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
