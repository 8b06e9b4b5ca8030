/*
 * The functions of QMP 2.5 that do work, as X(kind, result, name, parameters, arguments). Those of
 * ON_COMM have a second form with a communicator, and those of VOID have no result.
 */
#pragma once

// clang-format off
#define TIMED_CALLS(X, VOID, ON_COMM) \
    X(MEMORY, QMP_mem_t *, allocate_memory, (size_t bytes), (bytes)) \
    X(MEMORY, QMP_mem_t *, allocate_aligned_memory, (size_t bytes, size_t alignment, int flags), \
      (bytes, alignment, flags)) \
    VOID(MEMORY, free_memory, (QMP_mem_t *memory), (memory)) \
    X(DECLARATIONS, QMP_msgmem_t, declare_msgmem, (const void *base, size_t bytes), (base, bytes)) \
    X(DECLARATIONS, QMP_msgmem_t, declare_strided_msgmem, \
      (void *base, size_t block, int blocks, ptrdiff_t stride), (base, block, blocks, stride)) \
    X(DECLARATIONS, QMP_msgmem_t, declare_strided_array_msgmem, \
      (void *base[], size_t block[], int blocks[], ptrdiff_t stride[], int n), \
      (base, block, blocks, stride, n)) \
    X(DECLARATIONS, QMP_msgmem_t, declare_indexed_msgmem, \
      (void *base, int length[], int index[], int element_size, int n), \
      (base, length, index, element_size, n)) \
    ON_COMM(DECLARATIONS, QMP_status_t, declare_logical_topology, (const int dims[], int ndim), \
            (dims, ndim)) \
    ON_COMM(DECLARATIONS, QMP_status_t, declare_logical_topology_map, \
            (const int dims[], int ndim, const int map[], int nmap), (dims, ndim, map, nmap)) \
    X(DECLARATIONS, QMP_status_t, layout_grid, (const int lattice[], int ndim), (lattice, ndim)) \
    RELATIVE(ON_COMM, declare_send_relative) \
    RELATIVE(ON_COMM, declare_receive_relative) \
    BY_NODE(ON_COMM, declare_send_to) \
    BY_NODE(ON_COMM, declare_receive_from) \
    X(DECLARATIONS, QMP_msghandle_t, declare_multiple, (QMP_msghandle_t parts[], int n), \
      (parts, n)) \
    X(DECLARATIONS, QMP_msghandle_t, declare_send_recv_pairs, (QMP_msghandle_t parts[], int n), \
      (parts, n)) \
    X(DECLARATIONS, QMP_status_t, change_address, (QMP_msghandle_t handle, void *base), \
      (handle, base)) \
    X(DECLARATIONS, QMP_status_t, change_address_multiple, \
      (QMP_msghandle_t handle, void *base[], int n), (handle, base, n)) \
    VOID(DECLARATIONS, free_msgmem, (QMP_msgmem_t msgmem), (msgmem)) \
    VOID(DECLARATIONS, free_msghandle, (QMP_msghandle_t handle), (handle)) \
    X(STARTS, QMP_status_t, clear_to_send, \
      (QMP_msghandle_t handle, QMP_clear_to_send_t readiness), (handle, readiness)) \
    X(STARTS, QMP_status_t, start, (QMP_msghandle_t handle), (handle)) \
    X(WAITS, QMP_status_t, wait, (QMP_msghandle_t handle), (handle)) \
    X(WAITS, QMP_status_t, wait_all, (QMP_msghandle_t all[], int n), (all, n)) \
    X(WAITS, QMP_bool_t, is_complete, (QMP_msghandle_t handle), (handle)) \
    X(COLLECTIVES, QMP_status_t, barrier, (void), ()) \
    X(COLLECTIVES, QMP_status_t, comm_barrier, (QMP_comm_t comm), (comm)) \
    X(COLLECTIVES, QMP_status_t, comm_split, \
      (QMP_comm_t comm, int color, int key, QMP_comm_t *result), (comm, color, key, result)) \
    X(COLLECTIVES, QMP_status_t, comm_alltoall, \
      (QMP_comm_t comm, char *receive, char *send, int bytes_per_node), \
      (comm, receive, send, bytes_per_node)) \
    ON_COMM(COLLECTIVES, QMP_status_t, broadcast, (void *data, size_t bytes), (data, bytes)) \
    ON_COMM(COLLECTIVES, QMP_status_t, binary_reduction, \
            (void *data, size_t bytes, QMP_binary_func function), (data, bytes, function)) \
    OF_ONE(ON_COMM, sum_int, int) \
    OF_ONE(ON_COMM, sum_uint64_t, uint64_t) \
    OF_ONE(ON_COMM, sum_float, float) \
    OF_ONE(ON_COMM, sum_double, double) \
    OF_ONE(ON_COMM, sum_long_double, long double) \
    OF_ONE(ON_COMM, sum_double_extended, double) \
    OF_ONE(ON_COMM, max_float, float) \
    OF_ONE(ON_COMM, max_double, double) \
    OF_ONE(ON_COMM, min_float, float) \
    OF_ONE(ON_COMM, min_double, double) \
    OF_ONE(ON_COMM, xor_ulong, unsigned long) \
    OF_MANY(ON_COMM, sum_float_array, float) \
    OF_MANY(ON_COMM, sum_double_array, double) \
    OF_MANY(ON_COMM, sum_long_double_array, long double)

// NOLINTBEGIN(bugprone-macro-parentheses): these are types
#define RELATIVE(ON_COMM, name) \
    ON_COMM(DECLARATIONS, QMP_msghandle_t, name, \
            (QMP_msgmem_t msgmem, int axis, int dir, int priority), (msgmem, axis, dir, priority))
#define BY_NODE(ON_COMM, name) \
    ON_COMM(DECLARATIONS, QMP_msghandle_t, name, (QMP_msgmem_t msgmem, int node, int priority), \
            (msgmem, node, priority))
#define OF_ONE(ON_COMM, name, type) ON_COMM(COLLECTIVES, QMP_status_t, name, (type *value), (value))
#define OF_MANY(ON_COMM, name, type) \
    ON_COMM(COLLECTIVES, QMP_status_t, name, (type values[], int n), (values, n))
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on
