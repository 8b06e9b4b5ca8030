/* What the parts of qmp-gpu-stencil share. */
#pragma once

#include "kernels.h"

#include <cuda.h>
#include <qmp.h>
#include <qmp_ext.h>
#include <stdbool.h>

/* Each ends the job if the call fails. */
#define CUDA(call) check_cuda(call, #call)
#define QMP(call) check_qmp(call, #call)

void check_cuda(CUresult result, const char *call);
void check_qmp(QMP_status_t status, const char *call);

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

/* Each prints its rows. The first two return whether all results were right. */
bool compare_stencils(const struct shape *shape, int steps, CUstream stream);
bool compare_small_halos(int steps, CUstream stream);
void compare_exchanges(size_t bytes, int steps, CUstream stream);
