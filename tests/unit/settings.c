#include "base/settings.h"
#include "check.h"
#include "environment.h"

static struct settings settings;
static struct fault fault;

static bool load(const char *name, const char *value)
{
    test_context("%s=%s", name, value);
    SET_ENVIRONMENT(name, value);
    return settings_load(&settings, made_up_environment, 0, 1, &fault);
}

TEST(settings_have_their_defaults)
{
    CHECK(load("QMP_TRANSPORT", " \r\n"));
    CHECK_EQUAL(settings.transport, SETTING_AUTO);
    CHECK_EQUAL(settings.early_budget, 16 * MIB);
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
    CHECK(load("QMP_TRANSPORT", " Verbs\r") && settings.transport == TRANSPORT_VERBS);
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
         "QMP_TRANSPORT is \"tcp%s\", but it takes shm or verbs, or auto"},
        {"QMP_TRANSPORT", "shmem", "shm or verbs"},
        {"QMP_VERBS_CONNECT", "auto", "ud or rdmacm"},
        {"QMP_VERBOSE", "5", "from 0 to 4"},
        {"QMP_VERBOSE", "-1", "from 0 to 4"},
        {"QMP_VERBOSE", "1 2", "from 0 to 4"},
        {"QMP_VERBOSE", "18446744073709551617", "from 0 to 4"},
        {"QMP_YIELD", "maybe", "on or off"},
        {"QMP_EAGER_LIMIT", "65k", "up to 65536 bytes"},
        {"QMP_EARLY_BUDGET", "4.096", "a size such as"},
        {"QMP_EARLY_BUDGET", "4,096", "a size such as"},
        {"QMP_EARLY_BUDGET", "-4k", "a size such as"},
        {"QMP_EARLY_BUDGET", "k", "a size such as"},
        {"QMP_EARLY_BUDGET", "16777216T", "a size such as"},
    };

    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        CHECK(!load(wrong[i][0], wrong[i][1]));
        CHECK_CONTAINS(fault.text, wrong[i][2]);
    }
}
