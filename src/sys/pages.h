/* Memory from the kernel. Each mapping goes back by munmap, and a failure leaves errno set. */
#pragma once

#include "base/compiler.h"

#define HUGE_PAGE (2 * MIB)

/* Private memory that starts on a huge page and asks for such pages, or NULL. */
char *pages_map(size_t bytes);

/*
 * Memory that other processes of the same user can attach by `id`, or NULL. It starts on a huge
 * page, a forked child does not inherit it, and it is gone with the last process that maps it.
 *
 * It is a System V segment, because that is attached without a descriptor, without a look into its
 * owner and without its help: also across user namespaces, and if the owner is not dumpable.
 */
char *shared_pages_create(size_t bytes, int *id);

/* For whole huge pages of it that are not in use yet. They take memory from now on. */
void shared_pages_make_huge(char *start, size_t bytes);

/* Maps one range of such memory, or returns NULL. The whole takes address space for a moment. */
char *shared_pages_attach(int id, size_t offset, size_t bytes);

/* Memory that is gone counts as ours. */
bool shared_pages_are_another_users(int id);
