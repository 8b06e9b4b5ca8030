#include "job/job.h"

struct job job;
