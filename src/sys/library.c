#include "sys/library.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

/* The first object is the program. */
static int has_interpreter(struct dl_phdr_info *first, UNUSED size_t bytes, void *result)
{
    for (size_t i = 0; i < first->dlpi_phnum; i++)
        *(bool *)result |= first->dlpi_phdr[i].p_type == PT_INTERP;
    return 1;
}

bool program_is_static(void)
{
    bool is_dynamic = false;

    dl_iterate_phdr(has_interpreter, &is_dynamic);
    return !is_dynamic;
}

bool library_load(const char *soname, const struct library_symbol *symbols, size_t count,
                  void *table, struct errmsg *err)
{
    if (program_is_static())
        return errmsg_set(err, "%s cannot be loaded: this program is linked statically", soname);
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

void library_append_remedy(struct errmsg *err, const char *how_to_get_it)
{
    errmsg_append(err, "; %s", program_is_static() ? "link it without -static" : how_to_get_it);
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
