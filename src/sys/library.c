#include "sys/library.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

bool library_load(const char *soname, const struct library_symbol *symbols, size_t count,
                  void *table, struct errmsg *err)
{
    void *library = dlopen(soname, RTLD_NOW | RTLD_LOCAL);

    if (!library)
        return errmsg_set(err, "%s cannot be loaded: %s", soname, dlerror());
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library, symbols[i].name);

        if (!function && !symbols[i].optional)
            return errmsg_set(err, "%s is too old: it lacks %s", soname, symbols[i].name);
        memcpy((char *)table + symbols[i].offset, &function, sizeof function);
    }
    return true;
}

static int read_load_count(struct dl_phdr_info *first, UNUSED size_t bytes, void *count)
{
    *(uint64_t *)count = first->dlpi_adds;
    return 1;
}

bool library_has_appeared(const char *soname, uint64_t *seen)
{
    uint64_t before = *seen;

    dl_iterate_phdr(read_load_count, seen);
    return *seen != before && dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
}
