/* Builds the schedules of all ranks of a job in one process, and runs them there. */
#include "check.h"
#include "coll/reduction.h"
#include "placement.h"
#include "tree.h"

#include <stdio.h>
#include <stdlib.h>

struct member {
    struct comm comm;
    struct reduction_plan plan;
    struct step *steps, *next;
    char *scratch;
    double *values;
};

struct placed_job {
    int size, run_count;
    struct rank_run *runs;
    size_t count;               /* of values */
    int widths[RADIX_BITS_MAX]; /* which one rank has found, to save the others the time */
};

static struct placed_job place(int size, const char *placement, size_t count)
{
    struct placed_job placed = {size, 0, test_allocate((size_t)size * sizeof *placed.runs), count};

    test_context("%zu values on %d ranks, %s", count, size, placement);
    for (int rank = 0; rank < size; rank++) {
        int host = placement_host(placement, rank);

        if (rank && placed.runs[placed.run_count - 1].host == host)
            placed.runs[placed.run_count - 1].count++;
        else
            placed.runs[placed.run_count++] = (struct rank_run){rank, 1, host};
    }
    return placed;
}

static void build(struct member *member, struct placed_job *placed, int rank)
{
    size_t bytes = placed->count * sizeof(double);

    *member = (struct member){{.rank = rank, .size = placed->size}};
    job_hosts = host_map_create(placed->runs, placed->run_count, placed->size + 8, rank);
    CHECK(job_hosts);
    if (rank + 1 < placed->size)
        memcpy(job_hosts->widths, placed->widths, sizeof placed->widths);
    CHECK(reduction_plan(&member->comm, &sum_of_doubles, bytes, &member->plan));
    memcpy(placed->widths, job_hosts->widths, sizeof placed->widths);
    member->steps = member->next = test_allocate(member->plan.step_count * sizeof *member->steps);
    member->scratch = test_allocate(member->plan.scratch_bytes);
    member->values = test_allocate(bytes);
    for (size_t i = 0; i < placed->count; i++)
        member->values[i] = summand(rank, i);
    struct schedule schedule = schedule_in(member->steps, &member->comm, COLL_SUM_DOUBLE);

    schedule.reduction = &sum_of_doubles;
    CHECK(schedule_reduction(&schedule, &member->plan, (struct span){(char *)member->values, bytes},
                             member->scratch));
    CHECK(schedule.next < member->steps + member->plan.step_count);
    schedule_add(&schedule, (struct step){STEP_END});
    coll_close();
}

static void release(struct member *member)
{
    free(member->steps);
    free(member->scratch);
    free(member->values);
}

enum { DONE = STEP_END + 1 };

/* As a rendezvous does: a message moves only while both sides are in its round. */
static bool deliver(struct member all[], struct member *member, struct step *recv)
{
    for (struct step *send = all[recv->rank].next; send->type <= STEP_RECV || send->type == DONE;
         send++) {
        if (send->type != STEP_SEND || send->rank != member->comm.rank)
            continue;
        CHECK_EQUAL(send->data.bytes, recv->data.bytes);
        memcpy(recv->data.start, send->data.start, send->data.bytes);
        send->type = recv->type = DONE;
        return true;
    }
    return false;
}

static bool advance(struct member all[], struct member *member)
{
    struct step *step = member->next;
    bool has_moved = false, is_over = true;

    for (; step->type <= STEP_RECV || step->type == DONE; step++) {
        has_moved |= step->type == STEP_RECV && deliver(all, member, step);
        is_over &= step->type == DONE;
    }
    if (!is_over || step->type == STEP_END)
        return has_moved;
    CHECK(step->type == STEP_WAIT);
    for (step++; step->type >= STEP_REDUCE_LOWER && step->type <= STEP_COPY; step++) {
        if (step->type == STEP_COPY)
            memcpy(step->target, step->data.start, step->data.bytes);
        else
            sum_of_doubles.combine(step->target, step->target, step->data.start, step->data.bytes);
    }
    member->next = step;
    return true;
}

/* Returns the algorithm. */
static enum coll_algorithm check_sum(int size, const char *placement, size_t count)
{
    struct placed_job placed = place(size, placement, count);
    struct member *all = test_allocate((size_t)size * sizeof *all);

    for (int rank = 0; rank < size; rank++) {
        build(&all[rank], &placed, rank);
        CHECK_EQUAL(all[rank].plan.algorithm, all->plan.algorithm);
    }
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (int rank = 0; rank < size; rank++)
            has_moved |= advance(all, &all[rank]);
    }
    enum coll_algorithm algorithm = all->plan.algorithm;

    for (size_t i = 0; i < count; i++)
        CHECK(all->values[i] == sum_by_tree(size, i));
    for (int rank = size - 1; rank >= 0; rank--) {
        CHECK(all[rank].next->type == STEP_END);
        CHECK(memcmp(all[rank].values, all->values, count * sizeof(double)) == 0);
        release(&all[rank]);
    }
    free(all);
    free(placed.runs);
    return algorithm;
}

TEST(every_placement_gives_the_bits_of_the_tree)
{
    static const size_t counts[] = {1, 3, 1, 200, 1, 2000};
    unsigned seen = 0;
    char placement[32];

    for (int seed = 0; seed < 240; seed++) {
        int size = 2 + seed % 63 + (seed % 16 ? 0 : seed);

        snprintf(placement, sizeof placement, "drawn:%d", seed);
        seen |= 1U << check_sum(size, placement, counts[seed % 6]);
    }
    CHECK(seen >> COLL_RADIX_2 == 7 && seen & 1 << COLL_SEGMENTED);
    CHECK(check_sum(700, "blocks:1", 1) >= COLL_RADIX_4);
    CHECK(check_sum(1000, "uneven:150", 2) >= COLL_RADIX_4);
    CHECK(check_sum(130, "cyclic:2", 1) == COLL_WHOLE);
}

TEST(a_long_sum_has_three_segments_on_the_wire_while_it_adds_up_one)
{
    struct placed_job placed = place(4, "blocks:1", 256 * KIB / sizeof(double));
    struct member member;
    int posted = 0, awaited = 0, sums = 0;

    build(&member, &placed, 1);
    CHECK_EQUAL(member.plan.algorithm, COLL_PIPELINED);
    for (const struct step *step = member.steps; step->type != STEP_END; step++) {
        posted += step->type <= STEP_RECV;
        if (step->type == STEP_WAIT)
            awaited = posted;
        else if (step->type == STEP_WAIT_FOR)
            awaited += step->awaited.count;
        if (step->type != STEP_REDUCE_LOWER && step->type != STEP_REDUCE_HIGHER)
            continue;
        CHECK_EQUAL(posted - awaited, 3 * 2); /* a send and a receive each */
        sums++;
    }
    CHECK_EQUAL(sums, 4 * 2); /* on each level */
    release(&member);
    free(placed.runs);
}

/* Between hosts: the most of any rank. */
struct cost {
    size_t steps, messages, values, partners;
};

static void add_cost(struct cost *most, struct placed_job *placed, int per_host, int rank)
{
    char *is_partner = test_allocate((size_t)placed->run_count);
    struct cost own = {0};
    struct member member;
    bool crosses = false;

    build(&member, placed, rank);
    for (const struct step *step = member.steps; step->type != STEP_END; step++) {
        if (step->type == STEP_WAIT) {
            own.steps += crosses;
            crosses = false;
        } else if (step->type <= STEP_RECV && step->rank / per_host != rank / per_host) {
            crosses = true;
            own.messages += step->type == STEP_SEND;
            own.values = max_size(own.values, step->data.bytes / sizeof(double));
            own.partners += !is_partner[step->rank / per_host]++;
        }
    }
    *most =
        (struct cost){max_size(most->steps, own.steps), max_size(most->messages, own.messages),
                      max_size(most->values, own.values), max_size(most->partners, own.partners)};
    release(&member);
    free(is_partner);
}

static void check_cost(int hosts, int per_host, struct cost expected)
{
    char placement[32];
    struct cost of_leaders = {0}, of_others = {0};

    snprintf(placement, sizeof placement, "blocks:%d", per_host);
    struct placed_job placed = place(hosts * per_host, placement, 1);

    for (int host = 0; host < hosts; host++) {
        add_cost(&of_leaders, &placed, per_host, host * per_host);
        add_cost(&of_others, &placed, per_host, host * per_host + 1 + host % (per_host - 1));
    }
    CHECK_EQUAL(of_leaders.steps, expected.steps);
    CHECK_EQUAL(of_leaders.messages, expected.messages);
    CHECK_EQUAL(of_leaders.values, expected.values);
    CHECK_EQUAL(of_leaders.partners, expected.partners);
    CHECK_EQUAL(of_others.partners, 0);
    free(placed.runs);
}

/* These are the manual's figures. */
TEST(a_short_sum_on_thousands_of_hosts_takes_four_steps_between_them)
{
    check_cost(1000, 128, (struct cost){4, 21, 9, 21});
    check_cost(4096, 4, (struct cost){4, 28, 1, 28});
}
