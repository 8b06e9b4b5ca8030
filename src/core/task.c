#include "core/task.h"

#include "core/job.h"

struct list running_tasks = LIST_EMPTY_AT(running_tasks);

void task_start(struct task *task)
{
    task->completion->pending++;
    job.unsettled++; /* so that finalize sees it through */
    list_append(&running_tasks, &task->in_running);
    peers_need_whole_turn();
    task->type->start(task);
}

void task_destroy(struct task *task)
{
    list_remove(&task->in_running);
    task->type->destroy(task);
}

bool tasks_advance(void)
{
    bool ended = false;

    list_for_each_safe(node, &running_tasks) {
        struct task *task = container_of(node, struct task, in_running);

        if (!task->type->advance(task))
            continue;
        list_remove(node);
        task->completion->pending--;
        job.unsettled--;
        ended = true;
    }
    return ended;
}
