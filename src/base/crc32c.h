/* The Castagnoli CRC, by the processor's instruction where it has one. */
#pragma once

#include "base/compiler.h"

/* Continues `crc`, which is 0 at the start. */
uint32_t crc32c(uint32_t crc, const void *data, size_t bytes);

/* The same result without that instruction. */
uint32_t crc32c_by_table(uint32_t crc, const void *data, size_t bytes);
