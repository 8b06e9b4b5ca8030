/* What the parts of qmp-gpu-stencil share. */
#pragma once

#include "kernels.h"

#include <cuda.h>
#include <qmp.h>
#include <qmp_ext.h>
#include <stdbool.h>

#define CUDA(call) check_cuda(call, #call)

void check_cuda(CUresult result, const char *call);

/* Ends the job if it is NULL. */
void *checked(void *pointer);

static inline void *pointer_to(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

/* Microseconds per step on the slowest node, after a few steps to warm up. */
double time_steps(void (*step)(void *), void *subject, int steps, CUstream stream);

/* Prints a row on node 0. */
void print_row(const char *name, double value, const char *rest);

/* Each prints its rows. The first returns whether all results were right. */
bool run_stencils(const struct shape *shape, int steps, CUstream stream);
void compare_exchanges(size_t bytes, int steps, CUstream stream);
