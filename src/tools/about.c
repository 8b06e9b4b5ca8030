#include "about.h"

#include "base/parse.h"

#include <stdio.h>
#include <stdlib.h>

static bool seems_first_rank(void)
{
    static const char *const variables[] = {"PMI_RANK", "PMI_ID", "PMIX_RANK", "SLURM_PROCID"};

    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *rank = getenv(variables[i]);

        if (rank)
            return parse_is_word(rank, "0");
    }
    return true;
}

static int print_once(const char *text, const char *more)
{
    if (seems_first_rank() && (printf("%s%s", text, more) < 0 || fflush(stdout) != 0))
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}

int about_print_help(const char *text)
{
    return print_once(text, "");
}

int about_print_version(const char *tool)
{
    return print_once(tool, VERSION_AFTER_NAME);
}
