/* The program may use a communicator until it has freed it and it has lost its last role. */
#include "api/api.h"

#include "coll/coll.h"
#include "rte/rte.h"

QMP_status_t dead_comm_error(const char *call, const struct comm *comm)
{
    usage_error(call, QMP_INVALID_ARG, "the communicator %s", comm ? "has been freed" : "is NULL");
    return QMP_INVALID_ARG;
}

/* MPI is called without the lock. Handles may keep the rest of the communicator for longer. */
static void retire_if_unused(struct comm *comm)
{
    if (!comm->is_freed || comm->roles)
        return;
    rte_group_free(comm->native);
    api_enter();
    comm->native = NULL;
    comm_drop(comm);
    api_leave();
}

void give_role(struct comm **role, struct comm *comm)
{
    struct comm *previous = *role;

    *role = comm;
    comm->roles++;
    if (previous) {
        previous->roles--;
        retire_if_unused(previous);
    }
}

static QMP_status_t set_role(const char *call, struct comm **role, QMP_comm_t comm)
{
    QMP_status_t status = check_comm(call, comm_of(comm));

    if (!status)
        give_role(role, comm_of(comm));
    return status;
}

static QMP_status_t get_native(const char *call, const struct comm *comm, void **result)
{
    QMP_status_t status = check_comm(call, comm);

    if (status || (status = check_pointer(call, result, "the place for the result")))
        return status;
    if (!comm->native)
        return usage_error(call, QMP_NOTSUPPORTED,
                           "it needs a QMP that was built with -DQMP_MPI=ON");
    *result = comm->native;
    return QMP_SUCCESS;
}

ENTRY_POINT(QMP_comm_t, comm_get_allocated, (void),
            check_running(CALL) ? NULL : (QMP_comm_t)api.allocated);
ENTRY_POINT(QMP_comm_t, comm_get_job, (void),
            check_running(CALL) ? NULL : (QMP_comm_t)api.job_comm);
ENTRY_POINT(QMP_comm_t, comm_get_default, (void),
            check_running(CALL) ? NULL : (QMP_comm_t)api.default_comm);
ENTRY_POINT(QMP_status_t, comm_set_allocated, (QMP_comm_t comm),
            set_role(CALL, &api.allocated, comm));
ENTRY_POINT(QMP_status_t, comm_set_job, (QMP_comm_t comm), set_role(CALL, &api.job_comm, comm));
ENTRY_POINT(QMP_status_t, comm_set_default, (QMP_comm_t comm),
            set_role(CALL, &api.default_comm, comm));

QMP_status_t PQMP_comm_split(QMP_comm_t comm, int color, int key, QMP_comm_t *result)
{
    QMP_status_t status = check_comm(CALL, comm_of(comm));

    if (status || (status = check_count(CALL, color, "the color")) ||
        (status = check_pointer(CALL, result, "the place for the result")))
        return status;
    api_enter_wait(CALL);
    struct comm *part = coll_split(comm_of(comm), color, key);

    api_leave();
    part->native = rte_group_split(comm_of(comm)->native, color, key);
    *result = (QMP_comm_t)part;
    return QMP_SUCCESS;
}
EXPORT(comm_split);

QMP_status_t PQMP_comm_free(QMP_comm_t comm)
{
    /* Finalize has ended all communicators. */
    if (!comm || api_phase() > PHASE_RUNNING)
        return QMP_SUCCESS;
    QMP_status_t status = check_comm(CALL, comm_of(comm));

    if (status || comm_of(comm)->is_freed)
        return status ? status : dead_comm_error(CALL, comm_of(comm));
    comm_of(comm)->is_freed = true;
    retire_if_unused(comm_of(comm));
    return QMP_SUCCESS;
}
EXPORT(comm_free);

ENTRY_POINT(int, comm_get_number_of_colors, (QMP_comm_t comm),
            check_comm(CALL, comm_of(comm)) ? -1 : comm_of(comm)->colors);
ENTRY_POINT(int, comm_get_color, (QMP_comm_t comm),
            check_comm(CALL, comm_of(comm)) ? -1 : comm_of(comm)->color);
ENTRY_POINT(int, comm_get_key, (QMP_comm_t comm),
            check_comm(CALL, comm_of(comm)) ? -1 : comm_of(comm)->key);
ENTRY_POINT(QMP_status_t, get_hidden_comm, (QMP_comm_t comm, void **result),
            get_native(CALL, comm_of(comm), result));
ENTRY_POINT(QMP_status_t, get_mpi_comm, (QMP_comm_t comm, void **result),
            get_native(CALL, comm_of(comm), result));
