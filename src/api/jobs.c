/* The three communicators that exist from the start. Each rank works them out by itself. */
#include "api/api.h"

#include "base/heap.h"
#include "job/job.h"
#include "rte/rte.h"

enum { SERIAL_JOB = 1, SERIAL_DEFAULT };

/* Without -qmp-geom, the machine is one axis. */
struct partition {
    struct topology machine;
    struct topology block; /* of one job */
    int number, count, size;
};

static _Noreturn void out_of_memory(void)
{
    fatal(QMP_NOMEM_ERR, "out of memory in QMP_init_msg_passing");
}

static void *checked(void *memory)
{
    if (!memory)
        out_of_memory();
    return memory;
}

static void declare(struct topology *topology, const int extents[], int axes, int rank)
{
    const struct flags *flags = &api.flags;
    bool is_mapped = flags->geometry.count && flags->allocated_map.count;

    if (!topology_declare(topology, extents, axes, is_mapped ? flags->allocated_map.values : NULL,
                          rank))
        out_of_memory();
}

static void partition_machine(struct partition *parts)
{
    const struct numbers *geometry = &api.flags.geometry, *jobs = &api.flags.jobs;
    int axes = geometry->count ? geometry->count : 1, extents[AXES_MAX];

    *parts = (struct partition){.count = 1};
    declare(&parts->machine, geometry->count ? geometry->values : &job.size, axes, job.rank);
    for (int axis = 0; axis < axes; axis++) {
        int cuts = jobs->count ? jobs->values[axis] : 1;

        extents[axis] = parts->machine.extents[axis] / cuts;
        parts->number += parts->count * (parts->machine.coordinates[axis] / extents[axis]);
        parts->count *= cuts;
    }
    parts->size = job.size / parts->count;
    declare(&parts->block, extents, axes, 0);
}

/* Block and machine count their axes in the same order, so the members come out ascending. */
static int *members_of_job(const struct partition *parts)
{
    int *members = checked(heap_allocate((size_t)parts->size, sizeof *members));
    int place[AXES_MAX];

    for (int rank = 0; rank < parts->size; rank++) {
        topology_coordinates(&parts->block, rank, place);
        for (int axis = 0; axis < parts->block.axes; axis++)
            place[axis] += parts->machine.coordinates[axis] -
                           parts->machine.coordinates[axis] % parts->block.extents[axis];
        members[rank] = topology_rank(&parts->machine, place);
    }
    return members;
}

/* Jobs have no rank in common, so they can all use the same id. */
static struct comm *comm_of_job(const struct partition *parts, uint32_t serial)
{
    int rank = topology_rank(&parts->block, parts->machine.coordinates);

    return checked(comm_create(comm_id(0, serial), rank, parts->size,
                               parts->count > 1 ? members_of_job(parts) : NULL));
}

void create_first_comms(void)
{
    struct comm *allocated = checked(comm_create(COMM_ID_OF_EVERYONE, job.rank, job.size, NULL));
    struct partition parts;

    partition_machine(&parts);
    struct comm *own_job = comm_of_job(&parts, SERIAL_JOB);
    struct comm *default_comm = comm_of_job(&parts, SERIAL_DEFAULT);

    job.has_subjobs = parts.count > 1;
    own_job->color = parts.number;
    own_job->colors = parts.count;
    if (api.flags.geometry.count)
        declare(&allocated->topology, parts.machine.extents, parts.machine.axes, job.rank);
    if (api.flags.geometry.count && api.flags.jobs.count)
        declare(&own_job->topology, parts.block.extents, parts.block.axes, own_job->rank);
    topology_release(&parts.machine);
    topology_release(&parts.block);
    allocated->native = rte_group_split(NULL, 0, 0);
    own_job->native = rte_group_split(allocated->native, parts.number, 0);
    default_comm->native = rte_group_split(own_job->native, 0, 0);
    /* Finalize needs all ranks, whatever the program makes the allocated communicator. */
    api.everyone = allocated;
    allocated->users++;
    give_role(&api.allocated, allocated);
    give_role(&api.job_comm, own_job);
    give_role(&api.default_comm, default_comm);
}

ENTRY_POINT(QMP_ictype_t, get_msg_passing_type, (void),
            !check_running(CALL) && api.flags.geometry.count ? QMP_MESH : QMP_SWITCH);
ENTRY_POINT(int, get_number_of_jobs, (void), check_running(CALL) ? -1 : api.job_comm->colors);
ENTRY_POINT(int, get_job_number, (void), check_running(CALL) ? -1 : api.job_comm->color);
ENTRY_POINT(int, get_number_of_job_geometry_dimensions, (void),
            topology_of(CALL, api.job_comm)->axes);
ENTRY_POINT(const int *, get_job_geometry, (void), topology_of(CALL, api.job_comm)->extents);
ENTRY_POINT(int, get_allocated_number_of_dimensions, (void),
            topology_of(CALL, api.allocated)->axes);
ENTRY_POINT(const int *, get_allocated_dimensions, (void),
            topology_of(CALL, api.allocated)->extents);
ENTRY_POINT(const int *, get_allocated_coordinates, (void),
            topology_of(CALL, api.allocated)->coordinates);
