/* What the library chooses on machines that hwloc reads from a made-up description. */
#include "machine.h"
#include "place/affinity.h"
#include "place/hw_topo.h"
#include "scratch.h"

static const struct machine two_sockets = {2, 4, 2, .switches_per_socket = 1};
static const struct machine eight_gpus = {2, 8, 1, .switches_per_socket = 4, .gpus_per_switch = 1};

static struct hw_topo topo;
static cpu_set_t bindings[16];
static struct local_ranks local_ranks = {bindings};

static void bind_ranks(const uint32_t masks[], size_t count)
{
    local_ranks.count = count;
    for (size_t rank = 0; rank < count; rank++) {
        CPU_ZERO(&bindings[rank]);
        for (size_t cpu = 0; cpu < 32; cpu++)
            if (masks[rank] >> cpu & 1)
                CPU_SET(cpu, &bindings[rank]);
    }
}

#define BIND(...) \
    bind_ranks((uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))

static void look_within_scratch(struct machine machine, size_t rank)
{
    const char *path = scratch_text("machine.xml", "");
    FILE *file = fopen(path, "w");

    CHECK(file);
    machine_write(&machine, file);
    CHECK(fclose(file) == 0 && setenv("HWLOC_XMLFILE", path, 1) == 0);
    local_ranks.own = rank;
    hw_topo_release(&topo);
    CHECK(hw_topo_discover(&topo, &(struct discovery_params){bindings[rank], true, scratch}));
    test_context("rank %zu %s", rank, topo.no_layout_reason.text);
    CHECK(!topo.no_layout_reason.text[0]);
    unsetenv("HWLOC_XMLFILE");
}

static void look_as(size_t rank, struct machine machine)
{
    scratch_begin();
    look_within_scratch(machine, rank);
    scratch_end();
}

/* Their names in a row, each with a * if it is among the nearest. */
static const char *resources(enum resource_kind kind)
{
    static struct errmsg text;

    text.text[0] = '\0';
    for (size_t i = 0; i < topo.kinds[kind].count; i++)
        errmsg_append(&text, "%s%s%s", i ? " " : "", topo.kinds[kind].items[i].name,
                      topo.kinds[kind].items[i].is_nearest ? "*" : "");
    return text.text;
}

static const char *guess(size_t local_rank, const char *visible)
{
    const struct resource *gpu = guess_gpu(&topo, local_rank, visible);

    return gpu ? gpu->name : "none";
}

TEST(the_gpu_of_the_local_rank_is_guessed_as_cuda_numbers_them)
{
    BIND(1);
    look_as(0, eight_gpus);
    CHECK_TEXT(guess(0, NULL), "0000:12:00.0");
    CHECK_TEXT(guess(10, NULL), "0000:32:00.0");
    CHECK_TEXT(guess(0, "3, 1"), "0000:42:00.0");
    CHECK_TEXT(guess(3, "3,1"), "0000:22:00.0");
    CHECK_TEXT(guess(2, "3,1,8,0"), "0000:42:00.0");
    CHECK_TEXT(guess(0, "3,GPU-8932f937-d72c-4106-c12f-20bd9faed9f6"), "0000:42:00.0");
    CHECK_TEXT(guess(1, "3,GPU-8932f937"), "none");
    CHECK_TEXT(guess(0, "-1"), "none");
    CHECK_TEXT(guess(0, ""), "none");
    look_as(0, two_sockets);
    CHECK_TEXT(guess(0, NULL), "none");
}

/* The digits of the chosen adapters, with a + before a fallback. */
static const char *ports(int64_t rails, bool on_one_subnet)
{
    const struct resource_list *adapters = &topo.kinds[RESOURCE_ADAPTER];
    struct port_option options[PORT_OPTIONS_MAX];
    static struct errmsg text;
    size_t count = 0;

    for (size_t i = 0; i < adapters->count; i++)
        if (adapters->items[i].is_usable)
            options[count++] = (struct port_option){adapters->items[i].name, on_one_subnet ? 0 : i};
    struct port_choice choice = choose_ports(&topo, &local_ranks, options, count, rails);

    choose_fallback(&choice, options, 0);
    text.text[0] = '\0';
    for (size_t i = 0; i < choice.count; i++)
        errmsg_append(&text, "%s%c", choice.has_fallback && i + 1 == choice.count ? "+" : "",
                      options[choice.options[i]].name[5]);
    return text.text;
}

static const char *ports_of_all_ranks(struct machine machine)
{
    static struct errmsg text;

    text.text[0] = '\0';
    for (size_t rank = 0; rank < local_ranks.count; rank++) {
        look_as(rank, machine);
        errmsg_append(&text, "%s%s", rank ? " " : "", ports(SETTING_AUTO, true));
    }
    return text.text;
}

TEST(on_two_sockets_a_rank_takes_the_adapter_and_memory_of_its_own)
{
    BIND(0x0303, 0x0c0c, 0x3030, 0xc0c0);
    CHECK_TEXT(ports_of_all_ranks(two_sockets), "0 0 1 1");
    CHECK_TEXT(resources(RESOURCE_CORE), "0,8 1,9 2,10 3,11 4,12 5,13 6,14* 7,15*");
    CHECK_TEXT(resources(RESOURCE_NUMA_NODE), "0 1*");
    CHECK_TEXT(resources(RESOURCE_ADAPTER), "mlx5_0:1 mlx5_1:1*");
    CHECK_TEXT(resources(RESOURCE_GPU), "");
    CHECK_EQUAL(topo.kinds[RESOURCE_NUMA_NODE].items[1].bytes, 2ULL << 30);
    CHECK_EQUAL(topo.kinds[RESOURCE_ADAPTER].items[1].numa_node, 1);
    CHECK_EQUAL(choose_numa_node(&topo), 1);
    CHECK_TEXT(ports(2, true), "10");
    CHECK_TEXT(ports(SETTING_AUTO, false), "1+0");
    CHECK_TEXT(ports(2, false), "10");
}

TEST(unbound_ranks_share_out_the_adapters_and_prefer_no_memory)
{
    BIND(0xffff, 0xffff, 0xffff, 0xffff);
    CHECK_TEXT(ports_of_all_ranks(two_sockets), "0 1 0 1");
    CHECK_EQUAL(choose_numa_node(&topo), -1);
    BIND(0xffff);
    CHECK_TEXT(ports_of_all_ranks(two_sockets), "01");
    CHECK_TEXT(ports(1, true), "0");
}

TEST(ranks_spread_evenly_over_eight_adapters_however_they_are_dealt)
{
    BIND(0x3, 0xc, 0x30, 0xc0, 0x300, 0xc00, 0x3000, 0xc000);
    CHECK_TEXT(ports_of_all_ranks(eight_gpus), "0 1 2 3 4 5 6 7");
    BIND(0xff, 0xff00, 0xff, 0xff00, 0xff, 0xff00, 0xff, 0xff00);
    CHECK_TEXT(ports_of_all_ranks(eight_gpus), "0 4 1 5 2 6 3 7");
    BIND(0xff, 0xff00, 0xff, 0xff00);
    CHECK_TEXT(ports_of_all_ranks(eight_gpus), "01 45 23 67");
    BIND(0xffff);
    CHECK_TEXT(ports_of_all_ranks(eight_gpus), "0123");
}

TEST(a_rank_that_has_chosen_one_of_eight_gpus_takes_the_adapter_on_its_switch)
{
    BIND(0x3, 0xc);
    look_as(0, eight_gpus);
    CHECK_TEXT(resources(RESOURCE_GPU), "0000:12:00.0* 0000:22:00.0* 0000:32:00.0* 0000:42:00.0* "
                                        "0000:52:00.0 0000:62:00.0 0000:72:00.0 0000:82:00.0");
    for (int gpu = 0; gpu < 8; gpu++) {
        look_as(1, eight_gpus);
        hw_topo_narrow(&topo, RESOURCE_GPU, &gpu, 1);
        CHECK_TEXT(ports(SETTING_AUTO, true), ((char[]){(char)('0' + gpu), '\0'}));
        CHECK(topo.kinds[RESOURCE_GPU].count == 1 && topo.kinds[RESOURCE_GPU].items[0].is_nearest);
        CHECK_EQUAL(choose_numa_node(&topo), 0);
    }
}

TEST(a_port_that_is_down_gives_way_to_the_next_nearest)
{
    struct machine machine = two_sockets;

    machine.adapters_down = 1 << 1;
    BIND(0x1, 0x10);
    CHECK_TEXT(ports_of_all_ranks(machine), "0 0");
    CHECK_TEXT(resources(RESOURCE_ADAPTER), "mlx5_0:1* mlx5_1:1");
    CHECK(!topo.kinds[RESOURCE_ADAPTER].items[1].is_usable);
    machine = eight_gpus;
    machine.adapters_down = 1 << 5;
    BIND(0x100, 0x200, 0x400, 0x800);
    CHECK_TEXT(ports_of_all_ranks(machine), "4 6 7 4");
    hw_topo_narrow(&topo, RESOURCE_GPU, (int[]){5}, 1);
    CHECK_TEXT(resources(RESOURCE_ADAPTER),
               "mlx5_0:1 mlx5_1:1 mlx5_2:1 mlx5_3:1 mlx5_4:1* mlx5_5:1 mlx5_6:1* mlx5_7:1*");
}

TEST(a_restricted_cpuset_hides_cores_and_memory)
{
    struct machine machine = two_sockets;

    machine.forbidden_threads = 0xff3f;
    machine.forbidden_nodes = 0x1;
    BIND(0xc0);
    look_as(0, machine);
    CHECK_TEXT(resources(RESOURCE_CORE), "6* 7*");
    CHECK_TEXT(resources(RESOURCE_NUMA_NODE), "1*");
    CHECK_TEXT(ports(SETTING_AUTO, true), "1");
    CHECK_EQUAL(choose_thread_cpu(&topo, &local_ranks, 1, NULL, 0), 7);
    CHECK_EQUAL(choose_thread_cpu(&topo, &local_ranks, 1, NULL, 1), -1);
}

TEST(narrowing_the_cores_moves_what_is_nearest)
{
    BIND(0xffff);
    look_as(0, two_sockets);
    hw_topo_narrow(&topo, RESOURCE_CORE, (int[]){5, 4, 5}, 3);
    CHECK_TEXT(resources(RESOURCE_CORE), "4,12* 5,13*");
    CHECK_TEXT(ports(SETTING_AUTO, true), "1");
    CHECK_EQUAL(choose_numa_node(&topo), 1);
    hw_topo_narrow(&topo, RESOURCE_NUMA_NODE, (int[]){0}, 1);
    CHECK_EQUAL(choose_numa_node(&topo), 0);
}

TEST(a_progress_thread_takes_a_spare_core_near_the_adapter_or_else_a_hardware_thread)
{
    BIND(0xffff);
    look_as(0, two_sockets);
    const struct resource *near_0 = hw_topo_find(&topo, RESOURCE_ADAPTER, "mlx5_0:1");

    CHECK_EQUAL(count_spare_threads(&local_ranks, 1), 15);
    CHECK_EQUAL(choose_thread_cpu(&topo, &local_ranks, 1, NULL, 0), 7);
    CHECK_EQUAL(choose_thread_cpu(&topo, &local_ranks, 1, near_0, 0), 3);
    CHECK_EQUAL(choose_thread_cpu(&topo, &local_ranks, 1, near_0, 1), 2);
    CHECK_EQUAL(choose_thread_cpu(&topo, &local_ranks, 8, near_0, 0), 11);
    CHECK_EQUAL(choose_thread_cpu(&topo, &local_ranks, 16, near_0, 0), -1);
    CHECK_EQUAL(count_spare_threads(&local_ranks, 16), 0);

    /* Ranks that share a socket share its spare cores. */
    BIND(0x0f0f, 0xf0f0, 0x0f0f);
    for (size_t rank = 0; rank < 3; rank += 2) {
        look_as(rank, two_sockets);
        CHECK_EQUAL(count_spare_threads(&local_ranks, 1), 3);
        CHECK_EQUAL(count_spare_threads(&local_ranks, 4), 0);
        CHECK_EQUAL(choose_thread_cpu(&topo, &local_ranks, 1, NULL, 0), rank ? 2 : 3);
    }
}

TEST(withheld_gpus_are_left_out_and_ports_without_a_place_come_last)
{
    struct machine machine = two_sockets;

    machine.gpus_per_switch = 1;
    BIND(0x1);
    scratch_begin();
    scratch_text("proc/driver/nvidia/gpus/0000:12:00.0/information",
                 "Model: \t\t X\nDevice Minor: \t 3\n");
    scratch_text("proc/driver/nvidia/gpus/0000:22:00.0/information",
                 "Model: \t\t X\nDevice Minor: \t 4\n");
    scratch_text("dev/nvidia4", "");
    scratch_text("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n");
    scratch_text("sys/class/infiniband/soft_7/ports/1/state", "4: ACTIVE\n");
    scratch_text("sys/class/infiniband/soft_8/ports/2/state", "1: DOWN\n");
    look_within_scratch(machine, 0);
    scratch_end();
    CHECK_TEXT(resources(RESOURCE_GPU), "0000:22:00.0*");
    CHECK_TEXT(resources(RESOURCE_ADAPTER), "mlx5_0:1* mlx5_1:1 soft_7:1 soft_8:2");
    CHECK_TEXT(ports(4, true), "017");
}
