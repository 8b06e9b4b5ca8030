#include "generator.h"

static void choose_topology(struct group *group)
{
    group->axes = 1 + (int)random_below(&group->rng, GROUP_AXES_MAX);
    for (int axis = 0; axis < group->axes; axis++)
        group->extents[axis] = 1;
    for (int left = group->size, factor = 2; left > 1;) {
        if (left % factor) {
            factor++;
        } else {
            group->extents[random_below(&group->rng, (size_t)group->axes)] *= factor;
            left /= factor;
        }
    }
    CHECK_OK(QMP_comm_declare_logical_topology(group->comm, group->extents, group->axes));
}

/* Members are in the order of their keys, and then of their places in the parent. */
static void split(const struct group *parent, struct group *group, uint64_t seed, uint64_t colors)
{
    uint64_t keys = 1 + seed % 3, color = mix(seed, rank) % colors; /* one key keeps the order */

    *group = (struct group){.rng = mix(mix(seed, -1 - (int64_t)color), parent->members[0])};
    for (uint64_t key = 0; key < keys; key++) {
        for (int i = 0; i < parent->size; i++) {
            int member = parent->members[i];

            if (mix(seed, member) % colors != color || mix(~seed, member) % keys != key)
                continue;
            if (member == rank)
                group->own = group->size;
            group->members[group->size++] = member;
        }
    }
    CHECK_OK(
        QMP_comm_split(parent->comm, (int)color, (int)(mix(~seed, rank) % keys) - 1, &group->comm));
    CHECK_EQUAL(QMP_comm_get_number_of_nodes(group->comm), group->size);
    CHECK_EQUAL(QMP_comm_get_node_number(group->comm), group->own);
    choose_topology(group);
}

void groups_create(struct program *program)
{
    struct group all = {QMP_comm_get_default(), ranks, rank};

    CHECK(ranks <= GROUP_RANKS_MAX);
    for (int i = 0; i < ranks; i++)
        all.members[i] = i;
    program->group_count = 1 + random_below(&program->common, GROUPS_MAX);
    for (size_t i = 0; i < program->group_count; i++) {
        const struct group *parent = i ? &program->groups[random_below(&program->common, i)] : &all;
        uint64_t colors = i ? 1 + random_below(&program->common, 3) : 1;

        split(parent, &program->groups[i], random_next(&program->common), colors);
    }
}

void group_free(struct group *group)
{
    CHECK_OK(QMP_comm_free(group->comm));
    group->comm = NULL;
}

int group_neighbour(const struct group *group, int member, int axis, int direction)
{
    int stride = 1, extent = group->extents[axis];

    for (int i = 0; i < axis; i++)
        stride *= group->extents[i];
    int place = member / stride % extent;

    return member + ((place + direction + extent) % extent - place) * stride;
}
