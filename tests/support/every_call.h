/* One call of each function that needs a running job, for tests that treat them all alike. */
#pragma once

#include <qmp.h>
#include <qmp_ext.h>

// clang-format off
/* Those that take a communicator, with `comm` as that. CALL(NAME, ARGUMENT...) is the test's. */
#define EVERY_CALL_ON(comm, CALL) \
    CALL(comm_set_allocated, comm) CALL(comm_set_job, comm) CALL(comm_set_default, comm) \
    CALL(comm_split, comm, 0, 0, &(QMP_comm_t){0}) CALL(comm_get_number_of_colors, comm) \
    CALL(comm_get_color, comm) CALL(comm_get_key, comm) CALL(get_hidden_comm, comm, NULL) \
    CALL(get_mpi_comm, comm, NULL) CALL(comm_get_number_of_nodes, comm) \
    CALL(comm_get_node_number, comm) CALL(comm_is_primary_node, comm) \
    CALL(comm_logical_topology_is_declared, comm) CALL(comm_get_logical_number_of_dimensions, comm) \
    CALL(comm_get_logical_dimensions, comm) CALL(comm_get_logical_coordinates, comm) \
    CALL(comm_barrier, comm) CALL(comm_alltoall, comm, NULL, NULL, 0) \
    CALL(comm_allgather, comm, NULL, NULL, 0) CALL(comm_broadcast_from, comm, NULL, 0, 0) \
    CALL(comm_broadcast_resources, comm, 0, QMP_RESOURCE_CORE, NULL, 0)

/* Those that have both forms, and further arguments. */
#define EVERY_CALL_WITH_TWO_FORMS(CALL) \
    CALL(declare_logical_topology, NULL, 0) CALL(declare_logical_topology_map, NULL, 0, NULL, 0) \
    CALL(get_node_number_from, NULL) CALL(get_logical_coordinates_from, 0) \
    CALL(get_logical_coordinates_from2, NULL, 0) CALL(declare_send_relative, NULL, 0, 1, 0) \
    CALL(declare_receive_relative, NULL, 0, 1, 0) CALL(declare_send_to, NULL, 0, 0) \
    CALL(declare_receive_from, NULL, 0, 0) CALL(get_local_nodes, NULL, 0) \
    CALL(get_host_name, 0, NULL) CALL(propose_topology, NULL, 0, NULL, NULL) \
    EVERY_CALL_ON_NO_DATA(CALL)

/* The collectives among them, each with NULL for its data. */
#define EVERY_CALL_ON_NO_DATA(CALL) \
    CALL(broadcast, NULL, 1) CALL(sum_int, NULL) CALL(sum_uint64_t, NULL) CALL(sum_float, NULL) \
    CALL(sum_double, NULL) CALL(sum_long_double, NULL) CALL(sum_double_extended, NULL) \
    CALL(sum_float_array, NULL, 1) CALL(sum_double_array, NULL, 1) \
    CALL(sum_long_double_array, NULL, 1) CALL(max_float, NULL) CALL(max_double, NULL) \
    CALL(min_float, NULL) CALL(min_double, NULL) CALL(xor_ulong, NULL) \
    CALL(binary_reduction, NULL, 1, NULL) CALL(declare_sum_double_array, NULL, 1)

#define EVERY_OTHER_CALL(CALL) \
    CALL(comm_get_allocated, ) CALL(comm_get_job, ) \
    CALL(comm_get_default, ) CALL(get_msg_passing_type, ) CALL(get_number_of_nodes, ) \
    CALL(get_node_number, ) CALL(is_primary_node, ) CALL(get_number_of_jobs, ) \
    CALL(get_job_number, ) CALL(get_number_of_job_geometry_dimensions, ) CALL(get_job_geometry, ) \
    CALL(get_allocated_number_of_dimensions, ) CALL(get_allocated_dimensions, ) \
    CALL(get_allocated_coordinates, ) CALL(io_node, 0) CALL(master_io_node, ) \
    CALL(logical_topology_is_declared, ) CALL(get_logical_number_of_dimensions, ) \
    CALL(get_logical_dimensions, ) CALL(get_logical_coordinates, ) CALL(layout_grid, NULL, 0) \
    CALL(get_subgrid_dimensions, ) CALL(get_number_of_subgrid_sites, ) CALL(allocate_memory, 1) \
    CALL(allocate_aligned_memory, 1, 1, 0) CALL(declare_msgmem, NULL, 0) \
    CALL(declare_strided_msgmem, NULL, 0, 0, 0) \
    CALL(declare_strided_array_msgmem, NULL, NULL, NULL, NULL, 0) \
    CALL(declare_indexed_msgmem, NULL, NULL, NULL, 0, 0) CALL(declare_multiple, NULL, 0) \
    CALL(declare_send_recv_pairs, NULL, 0) CALL(change_address, NULL, NULL) \
    CALL(change_address_multiple, NULL, NULL, 0) CALL(clear_to_send, NULL, QMP_CTS_READY) \
    CALL(start, NULL) CALL(wait, NULL) CALL(wait_all, NULL, 0) CALL(wait_any, NULL, 0, NULL) \
    CALL(is_complete, NULL) CALL(barrier, ) CALL(get_transport, 0) CALL(get_counter, NULL, NULL) \
    CALL(start_on_stream, NULL, NULL) CALL(wait_on_stream, NULL, NULL) \
    CALL(bind, NULL) CALL(get_device_parts, NULL, NULL, 0) \
    CALL(get_local_rank, ) CALL(get_number_of_local_ranks, )
// clang-format on
