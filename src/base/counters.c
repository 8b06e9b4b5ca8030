#include "base/counters.h"

#define COUNTER_NAME(id, name) name,

uint64_t counters[COUNTERS];
const char *const counter_names[COUNTERS] = {COUNTER_TABLE(COUNTER_NAME)};
