#include "config/settings.h"
#include "environment.h"
#include "scratch.h"

static struct settings settings;
static struct errmsg err;

static bool load_bytes(const char *text, size_t bytes, int rank, const char *verbose)
{
    test_context("%.200s", text);
    scratch_begin();
    SET_ENVIRONMENT(SETTINGS_FILE_VARIABLE, scratch_file("qmp.conf", text, bytes), "QMP_VERBOSE",
                    verbose);
    bool is_loaded = settings_load(&settings, made_up_environment, rank, 8, &err);

    scratch_end();
    return is_loaded;
}

static bool load(const char *text)
{
    return load_bytes(text, strlen(text), 0, "");
}

TEST(a_file_is_read_as_people_write_it)
{
    static const char *const files[] = {
        "QMP_EAGER_LIMIT=2k\nQMP_VERBOSE=3\n",
        "\xef\xbb\xbfQMP_EAGER_LIMIT = 2 KiB\r\n\r\n\tQMP_VERBOSE\t=\t3",
        "eager_limit =\xc2\xa0 2048\rVerbose = 3\r",
        "# r\xe9glages\nexport QMP_EAGER_LIMIT=\"2k\" # why\n  qmp-verbose = '3'\nyield =\n",
        "verbose = 1\neager-limit = 2k\nverbose = 3;\n",
    };

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        CHECK(load(files[i]));
        CHECK(settings.eager_limit == 2048 && settings.verbose == 3 &&
              settings.yield == SETTING_AUTO);
        CHECK_TEXT(settings.misspellings.text, "");
    }
    CHECK(load("") && settings.verbose == SETTING_AUTO);
}

TEST(the_environment_beats_the_file_for_the_ranks_that_it_names)
{
    static const char file[] = "verbose = 3@0-1\n\nverbose = 1\n";
    static const int expected[] = {3, 4, 4, 1};

    for (int rank = 0; rank < 4; rank++) {
        CHECK(load_bytes(file, strlen(file), rank, "4@1-2"));
        CHECK_EQUAL(settings.verbose, expected[rank]);
        CHECK_EQUAL(settings.origins[1].source,
                    expected[rank] == 4 ? ORIGIN_ENVIRONMENT : ORIGIN_FILE);
        CHECK_EQUAL(settings.origins[0].source, ORIGIN_DEFAULT);
    }
    CHECK_EQUAL(settings.origins[1].line, 3);
    CHECK(load_bytes(file, strlen(file), 0, "2") && settings.verbose == 2);
}

TEST(a_wrong_file_is_refused_with_its_line)
{
    static const char *const wrong[][2] = {
        {"\r\nverbose = 9", "qmp.conf:2: QMP_VERBOSE is \"9\", but it takes a whole number"},
        {"verbose 2", "qmp.conf:1: \"verbose 2\" is neither NAME = VALUE nor"},
        {"[qmp]%s%n\n", "\"[qmp]%s%n\" is neither"},
        {"= 2", "is neither"},
        {"verbs_device = \"a#b\"", "is neither"},
        {"settings_file = other", "cannot name another"},
    };
    char *huge = memset(test_allocate(MIB + 2), '\n', MIB + 1);

    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        CHECK(!load(wrong[i][0]));
        CHECK_CONTAINS(err.text, wrong[i][1]);
    }
    CHECK(!load_bytes("\xff\xfev\0", 4, 0, ""));
    CHECK_CONTAINS(err.text, "save it as UTF-8");
    CHECK(load(huge + 1) && !load(huge));
    CHECK_CONTAINS(err.text, "limit of 1 MiB");
    free(huge);
    SET_ENVIRONMENT(SETTINGS_FILE_VARIABLE, "/");
    CHECK(!settings_load(&settings, made_up_environment, 0, 1, &err));
    CHECK_CONTAINS(err.text, "QMP_SETTINGS_FILE names /, which cannot be read");
}

TEST(an_unknown_name_in_a_file_is_only_a_warning)
{
    CHECK(load("verbos = 2\ncolour = blue\nyield = on\n") && settings.yield == 1);
    CHECK_CONTAINS(settings.misspellings.text,
                   ":1: QMP_VERBOS is not a setting, and is ignored; did you mean QMP_VERBOSE?");
    CHECK_CONTAINS(settings.misspellings.text, ":2: QMP_COLOUR is not a setting, and is ignored.");
}
