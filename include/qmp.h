/*
 * QMP, QCD Message Passing: declare a message once, then start it and wait for it again and again.
 *
 * A "node" is a rank: one process of the job.
 *
 * Errors. What a program can reasonably handle (no memory, a topology that does not fit) is printed
 * and returned. Misuse (a bad argument, a second start, a call before init, a message that is
 * longer than its receive) is printed and ends the job, unless an error function is installed: then
 * that is called, and the status or NULL is returned with nothing changed. A dead peer or link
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

typedef struct QMP_mem_struct QMP_mem_t;
typedef struct QMP_msgmem_struct *QMP_msgmem_t;
typedef struct QMP_msghandle_struct *QMP_msghandle_t;
typedef struct QMP_comm_struct *QMP_comm_t;

typedef void (*QMP_binary_func)(void *inout, void *in);
typedef QMP_status_t (*QMP_errfuncptr_t)(int code);

/* ---- Start and end ---- */

/*
 * Joins the job; without a launcher, that is a job of one node. `*provided` becomes `required`, as
 * every thread level is supported. `argc` and `argv` may point to 0 and NULL.
 */
QMP_status_t QMP_init_msg_passing(int *argc, char ***argv, QMP_thread_level_t required,
                                  QMP_thread_level_t *provided);

/* True between init and finalize. */
QMP_bool_t QMP_is_initialized(void);

/*
 * Finishes every message whose send and receive have both been started, waits for all nodes, and
 * leaves the job. Allocated memory stays valid, and anything may still be freed.
 */
void QMP_finalize_msg_passing(void);

/* Ends every node. The launcher exits with `code`, even if that is 0. */
void QMP_abort(int code);

/* Prints `message`, which is no format, and then does the same. */
void QMP_abort_string(int code, const char *message);

/* ---- Nodes ---- */

/* How many nodes there are. */
int QMP_get_number_of_nodes(void);

/* This node's number, from 0. */
int QMP_get_node_number(void);

/* Whether this is node 0. */
QMP_bool_t QMP_is_primary_node(void);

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

/* Whether a topology has been declared. */
QMP_bool_t QMP_logical_topology_is_declared(void);

/* Its number of axes, or 0. */
int QMP_get_logical_number_of_dimensions(void);

/* Its extents, or NULL. */
const int *QMP_get_logical_dimensions(void);

/* This node's coordinates, or NULL. */
const int *QMP_get_logical_coordinates(void);

/* The coordinates of `node`, in memory that the caller releases with free. */
int *QMP_get_logical_coordinates_from(int node);

/* The same, into `coords`. */
void QMP_get_logical_coordinates_from2(int coords[], int node);

/* The node at these coordinates, which wrap around. */
int QMP_get_node_number_from(const int coords[]);

/* ---- Memory ---- */

/*
 * Memory that moves fastest: it is registered with the adapter once, and neighbours on the host
 * copy straight from it. It is aligned to 64 bytes, and a forked child does not inherit it. NULL if
 * there is not enough.
 */
QMP_mem_t *QMP_allocate_memory(size_t bytes);

/* The same at a multiple of `alignment`, which may be any number. `flags` are hints. */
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
 * There are no tags. Between two nodes there are three lanes each way: one for messages that go in
 * the plus direction of any axis, one for the minus direction, and one for send_to. The k-th send
 * started on a lane meets the k-th receive started on it. The two layouts may differ, and the
 * receive may be longer. A buffer must stay mapped from the handle's declaration to the end of its
 * last operation. `priority` is ignored.
 */

/* To the next node along `axis` if `dir` is positive, and else to the previous one. */
QMP_msghandle_t QMP_declare_send_relative(QMP_msgmem_t msgmem, int axis, int dir, int priority);

/* From the next node along `axis` if `dir` is positive, and else from the previous one. */
QMP_msghandle_t QMP_declare_receive_relative(QMP_msgmem_t msgmem, int axis, int dir, int priority);

/* To any node, this one included. */
QMP_msghandle_t QMP_declare_send_to(QMP_msgmem_t msgmem, int node, int priority);

/* From any node, this one included. */
QMP_msghandle_t QMP_declare_receive_from(QMP_msgmem_t msgmem, int node, int priority);

/*
 * One handle that starts all the parts in order, and is complete when they all are. It consumes
 * them: they may not be used or freed afterwards. Parts may be multiples themselves.
 */
QMP_msghandle_t QMP_declare_multiple(QMP_msghandle_t parts[], int n);

/* The same as QMP_declare_multiple. */
QMP_msghandle_t QMP_declare_send_recv_pairs(QMP_msghandle_t parts[], int n);

/* Never waits: the messages of an active handle run on, and use its buffers. NULL is allowed. */
void QMP_free_msghandle(QMP_msghandle_t handle);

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

/* Copies node 0's data to all others. */
QMP_status_t QMP_broadcast(void *data, size_t bytes);

/* Replaces the value with its sum over all nodes. */
QMP_status_t QMP_sum_double(double *value);

/* The same for each of `n` values. */
QMP_status_t QMP_sum_double_array(double values[], int n);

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
