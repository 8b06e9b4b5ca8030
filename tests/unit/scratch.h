/* A folder for the files of one case. */
#pragma once

#include "check.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static char scratch[PATH_MAX / 2];

static inline void scratch_begin(void)
{
    const char *parent = getenv("TMPDIR");

    snprintf(scratch, sizeof scratch, "%s/qmp-unit-XXXXXX", parent ? parent : "/tmp");
    CHECK(mkdtemp(scratch));
}

/* Makes the folders on the way. The path lasts until the next call. */
static inline const char *scratch_file(const char *name, const char *content, size_t bytes)
{
    static char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", scratch, name);
    for (char *slash = path + strlen(scratch); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");

    CHECK(file && fwrite(content, 1, bytes, file) == bytes && fclose(file) == 0);
    return path;
}

static inline const char *scratch_text(const char *name, const char *text)
{
    return scratch_file(name, text, strlen(text));
}

static inline int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                               UNUSED struct FTW *walk)
{
    return remove(path);
}

static inline void scratch_end(void)
{
    CHECK(nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}
