#include "mocks.h"

#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names
void *__real_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name);

void *__wrap_dlsym(void *library, const char *name)
{
    void *symbol = __real_dlsym(library, name);

    for (const struct mock *each = mocks; symbol && each->name; each++) {
        if (strcmp(name, each->name) == 0) {
            memcpy(each->real, &symbol, sizeof symbol);
            memcpy(&symbol, &each->replacement, sizeof symbol);
        }
    }
    return symbol;
}
// NOLINTEND(bugprone-reserved-identifier)
