/* What the parts of gpu_probe share. Only its child processes call the driver. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"

#include <cuda.h>
#include <stdatomic.h>
#include <stdbool.h>

/* It ends the process if the call fails. */
#define MUST(call) must(call, #call)

/* DMA-BUF wants whole pages, and the driver hands out memory in pieces of this size. */
enum { BUFFER_BYTES = 2 << 20 };

/* ---- probe_calls.c ---- */

/* What a trial has made before it parks a stream. */
struct fixture {
    CUcontext context;
    CUstream parked, other, copying;
    CUmodule module;
    CUfunction spin; /* it has been launched once */
    CUdeviceptr buffer, subject;
    struct gate *gate;
    void *pages;
    CUipcMemHandle exported; /* by another process */
    atomic_bool is_released;
};

struct probed_call {
    const char *name;
    const char *rule; /* its row in driver/lock_rules.h, if that is not its name */
    CUresult (*make)(struct fixture *fixture);
    /* It may be NULL. If it fails, this machine does not have the call. */
    CUresult (*prepare)(struct fixture *fixture);
};

enum { PROBED_CALLS = 15 };

extern const struct probed_call probed_calls[];

void must(CUresult result, const char *call);

/* Of the first GPU. It is made current. */
CUcontext open_context(void);
void open_fixture(struct fixture *fixture);

/* With NULL, the kernel ends at once. */
CUresult launch_spin(const struct fixture *fixture, struct gate *gate, CUstream stream);

/* To pinned memory, on the stream `copying`. */
CUresult copy_a_little(struct fixture *fixture);

/* Closes the descriptor again. */
CUresult export_dma_buf(CUdeviceptr address);

/* ---- probe_trial.c ---- */

enum setting { BEHIND_WAIT, BEHIND_KERNEL, IN_CAPTURE };

/* The bits of an answer. With none of them, the call has simply worked. */
enum {
    BLOCKS = 1 << 0,
    BLOCKS_COPY = 1 << 1,
    FAILS = 1 << 2,
    SPOILS_CAPTURE = 1 << 3,
    IS_MISSING = 1 << 4,
    NO_ANSWER = 1 << 5,
};

/*
 * The trials of one call run side by side, and share this. They meet before and after they measure,
 * since the making or the end of a context can delay the calls of other processes.
 */
struct meeting {
    int trials;
    atomic_int ready, finished;
};

struct trial {
    const struct probed_call *call;
    enum setting setting;
    uint64_t window; /* a call that takes longer is taken to block */
    CUipcMemHandle exported;
    struct meeting *meeting;
};

/* For a fresh process. */
unsigned run_trial(const struct trial *trial);

/* Returns whether the count has reached the number in time. */
bool await_count(const atomic_int *count, int number, uint64_t nanoseconds);

/* ---- probe_facts.c ---- */

void print_facts(void);
