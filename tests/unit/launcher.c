/* The launcher check, the PMI line format, and qmp-run's division of cores. */
#include "check.h"
#include "environment.h"
#include "rte/pmi_line.h"
#include "rte/rank_map.h"
#include "rte/rte.h"
#include "tools/run/binding.h"

#include <sys/socket.h>
#include <unistd.h>

static struct errmsg err;

static bool runs_alone(void)
{
    int rank = -1, size = -1;

    return rte_open(made_up_environment, &rank, &size, &err) && rank == 0 && size == 1;
}

TEST(one_task_runs_alone)
{
    SET_ENVIRONMENT("HOME", "/");
    CHECK(runs_alone());
    SET_ENVIRONMENT("SLURM_STEP_NUM_TASKS", "1", "PMI_SIZE", "0", "MV2_COMM_WORLD_SIZE", "-4");
    CHECK(runs_alone());
    SET_ENVIRONMENT("SLURM_NTASKS", "64");
    CHECK(runs_alone());
    SET_ENVIRONMENT("PBS_NP", "64", "PBS_TASKNUM", "1", "PBS_NODENUM", "0", "PBS_VNODENUM", "0");
    CHECK(runs_alone());
    SET_ENVIRONMENT("LSB_DJOB_NUMPROC", "64", "MP_PROCS", "64", "SLURM_PROCID", "0", "PMI_FD", "");
    CHECK(runs_alone());
    SET_ENVIRONMENT("FLUX_JOB_SIZE", "1", "FLUX_TASK_RANK", "0", "PALS_RANKID", "0");
    CHECK(runs_alone());
    SET_ENVIRONMENT("OMPI_COMM_WORLD_SIZE", "1", "PBS_TASKNUM", "00000002");
    CHECK(runs_alone());
    SET_ENVIRONMENT("PMI_SIZE", "four", "OMPI_COMM_WORLD_SIZE", "", "SLURM_STEP_NUM_TASKS", "4x");
    CHECK(runs_alone());
}

TEST(several_tasks_without_a_launcher_interface_are_refused)
{
    static const char *const signs[][2] = {
        {"SLURM_STEP_NUM_TASKS", "2"},
        {"SLURM_PROCID", "1"},
        {"PMI_SIZE", "2"},
        {"PMI_RANK", "1"},
        {"PMI_ID", "1"},
        {"MPI_LOCALNRANKS", "2"},
        {"OMPI_COMM_WORLD_SIZE", "2"},
        {"OMPI_COMM_WORLD_RANK", "1"},
        {"PMIX_RANK", "1"},
        {"MV2_COMM_WORLD_SIZE", "2"},
        {"MPIRUN_NPROCS", "2"},
        {"FLUX_JOB_SIZE", "2"},
        {"FLUX_TASK_RANK", "1"},
        {"PALS_LOCAL_SIZE", "2"},
        {"PALS_RANKID", "1"},
        {"ALPS_APP_PE", "1"},
        {"JSM_NAMESPACE_SIZE", "2"},
        {"JSM_NAMESPACE_RANK", "1"},
        {"MP_CHILD", "1"},
        {"LSF_PM_TASKID", "2"},
        {"PBS_VNODENUM", "1"},
        {"PBS_NODENUM", "1"},
        {"PBS_TASKNUM", "2"},
        {"PBS_TASKNUM", "0000000A"},
    };

    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        SET_ENVIRONMENT(signs[i][0], signs[i][1]);
        CHECK(!runs_alone());
        CHECK_CONTAINS(err.text, signs[i][0]);
        CHECK_CONTAINS(err.text, "Use ");
    }
    SET_ENVIRONMENT("SLURM_STEP_NUM_TASKS", "2", "OMPI_COMM_WORLD_SIZE", "8", "MV2_COMM_WORLD_SIZE",
                    "4", "PMI_SIZE", "junk");
    CHECK(!runs_alone());
    CHECK_CONTAINS(err.text, "OMPI_COMM_WORLD_SIZE says that this is one of 8 tasks");
}

TEST(a_launcher_that_does_not_answer_is_named)
{
    SET_ENVIRONMENT("PMI_FD", "987", "PMI_RANK", "0", "PMI_SIZE", "4");
    CHECK(!runs_alone());
    CHECK_CONTAINS(err.text, "PMI_FD is 987, which is not an open socket");
    SET_ENVIRONMENT("PMI_FD", "987", "PMI_RANK", "0", "PMI_SIZE", "1");
    CHECK(!runs_alone());
    SET_ENVIRONMENT("PMI_PORT", "localhost", "PMI_ID", "0");
    CHECK(!runs_alone());
    CHECK_CONTAINS(err.text, "is not HOST:PORT");
    SET_ENVIRONMENT("PMI_PORT", "127.0.0.1:0", "PMI_ID", "0");
    CHECK(!runs_alone());
    CHECK_CONTAINS(err.text, "cannot be reached: Connection refused");
}

TEST(pmi_fields_are_whole_words)
{
    const char *line = "cmd=get_result  xrc=1 rc=-1 value=a=b empty=";
    char value[4];
    int64_t number;

    CHECK(pmi_field_is(line, "cmd", "get_result") && !pmi_field_is(line, "cmd", "get"));
    CHECK(pmi_field_integer(line, "rc", &number) && number == -1);
    CHECK(pmi_field(line, "value", value, 4) && strcmp(value, "a=b") == 0);
    CHECK(!pmi_field(line, "value", value, 3));
    CHECK(pmi_field_is(line, "empty", "") && !pmi_field(line, "val", value, 4));
}

TEST(pmi_lines_may_come_in_any_pieces)
{
    char line[PMI_LINE_BYTES] = "";
    int ends[2];

    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    struct pmi_stream stream = {.socket = ends[0]};

    CHECK(write(ends[1], "cmd=a", 5) == 5 && pmi_receive(&stream) && !pmi_take_line(&stream, line));
    CHECK(pmi_send(ends[1], "b\ncmd=%s", "c") && pmi_receive(&stream));
    CHECK(pmi_take_line(&stream, line) && strcmp(line, "cmd=ab") == 0);
    CHECK(pmi_take_line(&stream, line) && strcmp(line, "cmd=c") == 0);
    memset(line, 'x', sizeof line);
    CHECK(write(ends[1], line, sizeof line) == sizeof line && pmi_receive(&stream));
    CHECK(!pmi_take_line(&stream, line) && !pmi_receive(&stream));
    close(ends[0]);
    close(ends[1]);
}

/* Two packages of four cores. CPUs alternate between the packages, and 8 to 15 are second threads.
 */
static unsigned share_of(int rank, int ranks)
{
    struct hardware_thread threads[16];
    unsigned bits = 0;
    cpu_set_t share;

    for (int cpu = 0; cpu < 16; cpu++)
        threads[cpu] = (struct hardware_thread){cpu, cpu % 2, cpu % 8};
    if (!binding_share(threads, 16, rank, ranks, &share))
        return 0;
    for (unsigned cpu = 0; cpu < 16; cpu++)
        bits |= CPU_ISSET(cpu, &share) ? 1U << cpu : 0;
    return bits;
}

TEST(ranks_get_whole_neighbouring_cores)
{
    CHECK_EQUAL(share_of(0, 1), 0xffff);
    CHECK_EQUAL(share_of(0, 2), 0x5555);
    CHECK_EQUAL(share_of(1, 2), 0xaaaa);
    CHECK_EQUAL(share_of(1, 4), 0x5050);
    CHECK_EQUAL(share_of(7, 8), 0x8080);
    CHECK_EQUAL(share_of(1, 16), 0x0100);
    CHECK_EQUAL(share_of(0, 17), 0);
    for (int ranks = 1; ranks <= 16; ranks++) {
        unsigned given = 0;

        for (int rank = 0; rank < ranks; rank++) {
            CHECK(share_of(rank, ranks) && !(given & share_of(rank, ranks)));
            given |= share_of(rank, ranks);
        }
        CHECK_EQUAL(given, 0xffff);
    }
}

static const char *nearby(size_t (*read)(const char *, int, int, int *), const char *text, int rank,
                          int size)
{
    static struct errmsg list;
    int ranks[16];
    size_t count = read(text, rank, size, ranks);

    CHECK_EQUAL(read(text, rank, size, NULL), count);
    list.text[0] = '\0';
    for (size_t i = 0; i < count; i++)
        errmsg_append(&list, "%s%d", i ? " " : "", ranks[i]);
    return list.text;
}

TEST(launchers_say_which_ranks_share_a_machine)
{
    static const char *const garbled[] = {"",
                                          "(vector)",
                                          "(vector,(0,2))",
                                          "(vector,(0,0,4))",
                                          "(vector,(0,2,4)",
                                          "(vector,(0,2000000000,2000000000))",
                                          "0,,1",
                                          "0-",
                                          "3-0",
                                          "0-8",
                                          "1,2"};

    CHECK_TEXT(nearby(rank_map_from_vector, "(vector,(0,2,4))", 5, 8), "4 5 6 7");
    CHECK_TEXT(nearby(rank_map_from_vector, "(vector,(0,2,4))", 5, 6), "4 5");
    CHECK_TEXT(nearby(rank_map_from_vector, "(vector,(0,3,1))", 4, 8), "1 4 7");
    CHECK_TEXT(nearby(rank_map_from_vector, "(vector,(0,1,3),(1,2,2),(0,1,1))", 7, 8), "0 1 2 7");
    CHECK_TEXT(nearby(rank_map_from_vector, "(vector,(0,1,3),(1,2,2),(0,1,1))", 5, 8), "5 6");
    CHECK_TEXT(nearby(rank_map_from_list, "0,2,4-6", 5, 8), "0 2 4 5 6");
    for (size_t i = 0; i < COUNT_OF(garbled); i++) {
        CHECK_TEXT(nearby(rank_map_from_vector, garbled[i], 0, 8), "");
        CHECK_TEXT(nearby(rank_map_from_list, garbled[i], 0, 8), "");
    }
}
