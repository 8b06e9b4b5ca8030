/* What a program can ask of networks.c. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The puts and gets that this rank has posted on the port with this index. */
uint64_t networks_count_transfers(size_t port);
