#include "config/settings.h"
#include "check.h"
#include "environment.h"
#include "wireup/proc_info.h"

#include <string.h>

static struct settings settings;
static struct errmsg err;

static bool load(const char *name, const char *value)
{
    test_context("%s=%s", name, value);
    SET_ENVIRONMENT(name, value);
    return settings_load(&settings, made_up_environment, 0, 1, &err);
}

TEST(settings_have_their_defaults)
{
    CHECK(load("QMP_TRANSPORT", " \r\n"));
    CHECK_EQUAL(settings.transport, SETTING_AUTO);
    CHECK_EQUAL(settings.early_budget, SETTING_AUTO);
    CHECK_EQUAL(settings.verbs_connect, CONNECT_UD);
    CHECK_EQUAL(settings.verbs_device[0], '\0');
}

TEST(sizes_are_read_as_people_type_them)
{
    static const char *const spellings[] = {"65536",  "64k",     "64K",         "64KiB",
                                            "64 kb",  "64kib\r", " 64 KB \r\n", "0.0625m",
                                            "065536", "65536 B", "65536 bytes"};

    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        CHECK(load("QMP_EARLY_BUDGET", spellings[i]));
        CHECK_EQUAL(settings.early_budget, 65536);
    }
    CHECK(load("QMP_EARLY_BUDGET", "1.5GiB"));
    CHECK_EQUAL(settings.early_budget, 1536 * MIB);
}

TEST(words_and_numbers_are_read_as_people_type_them)
{
    CHECK(load("QMP_TRANSPORT", " Verbs\r") && settings.transport == 1 << TRANSPORT_VERBS);
    CHECK(load("QMP_TRANSPORT", "AUTO") && settings.transport == SETTING_AUTO);
    CHECK(load("QMP_YIELD", "Yes") && settings.yield == 1);
    CHECK(load("QMP_YIELD", "FALSE ") && settings.yield == 0);
    CHECK(load("QMP_VERBS_PKEY", "0X8a0F") && settings.verbs_pkey == 0x8a0f);
    CHECK(load("QMP_VERBS_TIMEOUT", "+010") && settings.verbs_timeout == 10);
    CHECK(load("QMP_VERBS_DEVICE", "\tmlx5_1:2 \r\n"));
    CHECK(strcmp(settings.verbs_device, "mlx5_1:2") == 0);
}

TEST(a_wrong_setting_is_refused_with_what_would_be_right)
{
    static const char *const wrong[][3] = {
        {"QMP_TRANSPORT", "tcp%s",
         "QMP_TRANSPORT is \"tcp%s\", but it takes shm, verbs, ucx or tcp, or several with commas, "
         "or "
         "auto"},
        {"QMP_TRANSPORT", "shmem", "shm, verbs, ucx or tcp"},
        {"QMP_TRANSPORT", "shm,", "shm, verbs, ucx or tcp"},
        {"QMP_TRANSPORT", "shm@0", "holds for the whole job"},
        {"QMP_VERBOSE", "9@1000", "from 0 to 4"},
        {"QMP_VERBOSE", "@0", "from 0 to 4"},
        {"QMP_VERBOSE", "1@", "after @ come ranks"},
        {"QMP_VERBOSE", "1@3-1", "after @ come ranks"},
        {"QMP_VERBOSE", "1@-1", "after @ come ranks"},
        {"QMP_VERBOSE", "1@0,last", "after @ come ranks"},
        {"QMP_VERBOSE", "1@0 2@1", "after @ come ranks"},
        {"QMP_WORKER_WAKEUP", "spin", "event, poll or sleep"},
        {"QMP_WORKER_INTERVAL", "0", "from 1us to 1s"},
        {"QMP_VERBS_DEVICE", "mlx5_0:abc", "NAME or NAME:PORT"},
        {"QMP_VERBS_DEVICE", "mlx5_0 mlx5_1", "several with commas"},
        {"QMP_VERBS_DEVICE", "mlx5_0,", "NAME or NAME:PORT"},
        {"QMP_WORKER_INTERVAL", "0.5", "a time such as"},
        {"QMP_WORKER_INTERVAL", "2 min", "a time such as"},
        {"QMP_VERBS_CONNECT", "auto", "ud or rdmacm"},
        {"QMP_VERBOSE", "5", "from 0 to 4"},
        {"QMP_VERBOSE", "-1", "from 0 to 4"},
        {"QMP_VERBOSE", "1 2", "from 0 to 4"},
        {"QMP_VERBOSE", "18446744073709551617", "from 0 to 4"},
        {"QMP_YIELD", "maybe", "on or off"},
        {"QMP_EAGER_LIMIT", "65k", "up to 64KiB"},
        {"QMP_EARLY_BUDGET", "4.096", "a size such as"},
        {"QMP_EARLY_BUDGET", "4,096", "a size such as"},
        {"QMP_EARLY_BUDGET", "-4k", "a size such as"},
        {"QMP_EARLY_BUDGET", "k", "a size such as"},
        {"QMP_EARLY_BUDGET", "16777216T", "a size such as"},
    };

    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        CHECK(!load(wrong[i][0], wrong[i][1]));
        CHECK_CONTAINS(err.text, wrong[i][2]);
    }
}

TEST(times_are_read_as_people_type_them)
{
    static const char *const spellings[] = {"1500",  "1500us",      "1500 \u00b5s",
                                            "1.5ms", " 1.5 MSEC\r", "0.0015s"};

    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        CHECK(load("QMP_WORKER_INTERVAL", spellings[i]) && settings.worker_interval == 1500);
}

TEST(a_stall_time_without_a_unit_is_in_seconds)
{
    static const char *const spellings[] = {"5400",          "5400 S", "90min",
                                            " 90 Minutes\r", "90m",    "1.5h"};
    static const char *const nevers[] = {"off", "0", "Never", "no"};

    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        CHECK(load("QMP_STALL_TIME", spellings[i]) && settings.stall_time == INT64_C(5400000000));
    for (size_t i = 0; i < COUNT_OF(nevers); i++)
        CHECK(load("QMP_STALL_TIME", nevers[i]) && settings.stall_time == 0);
    CHECK(load("QMP_STALL_TIME", "") && settings.stall_time == 600000000);
    CHECK(!load("QMP_STALL_TIME", "10ms") && !load("QMP_STALL_TIME", "on"));
    CHECK_CONTAINS(err.text, "from 1s to 1000h, or off");
}

TEST(a_path_keeps_its_case_and_its_spaces)
{
    char too_long[SETTING_PATH_BYTES + 1] = "";

    CHECK(load("QMP_TIMELINE", " Runs/my run \r\n"));
    CHECK_TEXT(settings.timeline, "Runs/my run");
    CHECK(load("QMP_TIMELINE", "OFF") && !settings.timeline[0]);
    CHECK(!load("QMP_TIMELINE", memset(too_long, 'a', SETTING_PATH_BYTES)));
}

/* Each of 8 ranks' verbosity as a digit, or - if it is not set. */
static const char *verbosities(const char *value)
{
    static char digits[9];

    SET_ENVIRONMENT("QMP_VERBOSE", value);
    for (int rank = 0; rank < 8; rank++) {
        CHECK(settings_load(&settings, made_up_environment, rank, 8, &err));
        digits[rank] = (char)(settings.verbose < 0 ? '-' : '0' + settings.verbose);
    }
    return digits;
}

TEST(a_value_can_be_for_a_list_of_ranks)
{
    CHECK_TEXT(verbosities("1@0"), "1-------");
    CHECK_TEXT(verbosities("1@0,1,2"), "111-----");
    CHECK_TEXT(verbosities("1@0-3"), "1111----");
    CHECK_TEXT(verbosities("1@0-middle"), "1111----");
    CHECK_TEXT(verbosities(" 1 @ Middle - END \r"), "---11111");
    CHECK_TEXT(verbosities("1@end"), "-------1");
    CHECK_TEXT(verbosities("1@all"), "11111111");
    CHECK_TEXT(verbosities("1@6-1000,4-middle"), "------11");
    CHECK_TEXT(verbosities("2@0; 0"), "20000000");
    CHECK_TEXT(verbosities("2@0-3;1@all;3@3,end"), "22231113");
}

TEST(a_value_is_printed_as_it_can_be_typed)
{
    size_t job_wide = 0;

    CHECK(load("QMP_TRANSPORT", "ucx , SHM"));
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        struct errmsg text = {""};

        setting_describe(setting, setting_value(setting, &settings), &text);
        CHECK_TEXT(text.text, setting == setting_table ? "shm,ucx" : setting->initial);
        CHECK(setting->scope != SCOPE_JOB ||
              (setting->type != SETTING_PORTS && ++job_wide <= JOB_WIDE_SETTINGS_MAX));
        CHECK(strlen(setting->name) < NAME_BYTES_MAX);
    }
}

TEST(a_misspelt_name_suggests_the_real_setting)
{
    static const char *const misses[][2] = {
        {"QMP_TRANSPROT", "QMP_TRANSPORT"},
        {"qmp_transport", "QMP_TRANSPORT"},
        {"QPM_VERBOSE", "QMP_VERBOSE"},
        {"QMP_VERBOSITY", "QMP_VERBOSE"},
        {"QMP_WORKER", "QMP_WORKERS"},
        {"QMP_DEVICE", "QMP_VERBS_DEVICE"},
        {"QMP_EAGERLIMIT", "QMP_EAGER_LIMIT"},
        {"QMP_SETTINGS", "QMP_SETTINGS_FILE"},
        {"QMP_YEILD", "QMP_YIELD"},
    };
    static const char *const others[] = {"QMP_DIR",
                                         "QMP_HOME",
                                         "QMP_ROOT",
                                         "QMP_PREFIX",
                                         "QMP_VERSION",
                                         "QMP_CONFIG",
                                         "QMP_VERBS",
                                         "QMP_UCX",
                                         "QMP_MPI",
                                         "QMP_BUILD",
                                         "QMP_LIBS",
                                         "QMP_CFLAGS",
                                         "QMP_WORKDIR",
                                         "QMP_WERROR",
                                         "QMP_TESTS",
                                         "OMP_WORKERS",
                                         "QMP",
                                         "QMP_",
                                         "QMP_FILE",
                                         "QMP_DEBUG",
                                         "QMP_CPU",
                                         "QIO_VERBOSE",
                                         "QDP_VERBOSE",
                                         "QUDA_VERBOSE",
                                         "QMP_VERBS_INCLUDE_DIR",
                                         ""};

    for (size_t i = 0; i < COUNT_OF(misses); i++) {
        test_context("%s", misses[i][0]);
        CHECK(suggest_setting(misses[i][0]));
        CHECK_TEXT(suggest_setting(misses[i][0]), misses[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        test_context("%s", others[i]);
        CHECK(!suggest_setting(others[i]));
    }
}
