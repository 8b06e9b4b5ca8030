#include "report.h"

#include "config/settings_file.h"
#include "device/memory.h"
#include "init/init.h"
#include "place/hw_topo.h"
#include "wireup/host.h"
#include "wireup/port_verdict.h"

#include <sys/resource.h>

static const struct build_option build_options[] = {
    {"verbs", WITH_VERBS}, {"rdmacm", WITH_RDMACM}, {"ucx", WITH_UCX},
    {"cuda", WITH_CUDA},   {"hwloc", WITH_HWLOC},   {"pmix", WITH_PMIX},
    {"mpi", WITH_MPI},     {"shared", WITH_SHARED}, {NULL},
};

/* The only sure way to know is to open it. */
static void try_transport(struct report *report, size_t choice)
{
    const struct transport *transport = built_transports.others[choice];
    struct transport_report *state = &report->transports[choice];
    struct iface_params params = {&report->settings, 0, report->ranks > 1 ? report->ranks : 2,
                                  .nearby_ranks = 2, .port_count = 1};

    for (size_t i = 0; i < report->port_count; i++)
        params.has_native_ports |= report->ports[i].is_supported;
    if (!transport) {
        errmsg_set(&state->detail,
                   "this build of QMP does not include it; install its headers and build again");
        return;
    }
    if (transport->ports) {
        report->ports =
            transport->ports->list(&report->settings, &report->port_count, &state->detail);
        ports_recall_verdicts(report->ports, report->port_count);
        for (size_t i = 0; i < report->port_count && !params.port; i++)
            params.port = report->ports[i].is_eligible ? report->ports[i].name : NULL;
        if (!params.port)
            return;
    }
    struct iface *iface = transport->open(&params, &state->detail);

    if (!iface)
        return;
    state->is_usable = true;
    report->adapter_takes_dma_buf |= iface->capabilities.takes_dma_buf;
    errmsg_set(&state->detail, "%s", iface->device);
    if (!settings_allow_transport(&report->settings, choice))
        errmsg_append(&state->detail, ", but QMP_TRANSPORT leaves it out");
    if (iface->warning.text[0])
        report->lock_advice = iface->warning;
    transport->close(iface);
}

/* Whether the adapter will then register the memory shows only when a message is declared. */
static void describe_path(const struct report *report, const struct gpu_summary *gpu,
                          struct errmsg *path)
{
    struct errmsg reason = {"no RDMA port is usable; over UCX, QMP_GPU_DIRECT=on has it tried"};
    bool by_dma_buf = gpu->has_dma_buf && report->adapter_takes_dma_buf;
    const char *port = NULL;

    for (size_t i = 0; i < report->port_count && !port; i++)
        if (report->ports[i].is_eligible &&
            device_is_close_to(gpu->name, report->ports[i].name, &reason))
            port = report->ports[i].name;
    for (size_t i = 0; report->settings.gpu_direct == 1 && i < report->port_count && !port; i++)
        port = report->ports[i].is_eligible ? report->ports[i].name : NULL;
    if (report->settings.gpu_direct == 0)
        errmsg_set(path, "staged, since QMP_GPU_DIRECT is off");
    else if (gpu->no_rdma_reason.text[0] || !port)
        errmsg_set(path, "staged, since %s",
                   gpu->no_rdma_reason.text[0] ? gpu->no_rdma_reason.text : reason.text);
    else if (!by_dma_buf && !report->has_peer_memory)
        errmsg_set(path, "staged, since %s takes no DMA-BUF; load nvidia-peermem", port);
    else
        errmsg_set(path, "GPUDirect RDMA %s, with %s",
                   by_dma_buf ? "by DMA-BUF" : "through nvidia-peermem", port);
}

static void examine_gpus(struct report *report)
{
    errmsg_set(&report->cuda_problem,
               "this build of QMP does not include it; build it with the CUDA Toolkit");
    if (!built_transports.gpus)
        return;
    report->gpu_count = built_transports.gpus->list(report->gpus, GPUS_MAX, &report->cuda_problem);
    report->has_peer_memory = built_transports.gpus->has_peer_memory();
    report->gpu_path_within_host =
        report->settings.gpu_ipc ? "CUDA IPC" : "staged, since QMP_GPU_IPC is off";
    for (size_t i = 0; i < report->gpu_count; i++)
        describe_path(report, &report->gpus[i], &report->gpu_paths[i]);
}

void report_on_host(struct report *report)
{
    static char path[SETTINGS_PATH_BYTES];
    static const struct hw_topo nothing;
    cpu_set_t binding = current_binding();
    struct rlimit limit = {0};
    struct errmsg wrong;

    report->build_options = build_options;
    settings_file_path(process_environment, path);
    report->settings_file = path;
    if (!settings_load(&report->settings, process_environment, 0, report->ranks, &wrong))
        report->problem = wrong;
    report->settings.misspellings = job.settings.misspellings;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    report->lock_limit = limit.rlim_max == RLIM_INFINITY ? UINT64_MAX : limit.rlim_max;
    if (!(report->topo = host_topo(WITH_DEVICES)))
        report->topo = &nothing;
    describe_cpus(&binding, report->cpus);
    for (size_t choice = 0; choice < TRANSPORT_CHOICES; choice++)
        try_transport(report, choice);
    examine_gpus(report);
}
