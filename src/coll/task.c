#include "coll/task.h"

#include "job/job.h"

struct list running_tasks = LIST_EMPTY_AT(running_tasks);
struct list ready_tasks = LIST_EMPTY_AT(ready_tasks);

void task_wake(struct task *task)
{
    if (!list_is_linked(&task->in_ready))
        list_append(&ready_tasks, &task->in_ready);
}

void tasks_wake_all(void)
{
    list_for_each(node, &running_tasks)
        task_wake(container_of(node, struct task, in_running));
}

void task_start(struct task *task)
{
    task->completion->pending++;
    job.unsettled++; /* so that finalize sees it through */
    list_append(&running_tasks, &task->in_running);
    task_wake(task);
    peers_need_whole_turn();
    task->type->start(task);
}

void task_destroy(struct task *task)
{
    list_remove(&task->in_running);
    list_remove(&task->in_ready);
    task->type->destroy(task);
}

bool tasks_advance(void)
{
    struct list end_of_pass;
    bool ended = false;

    list_append(&ready_tasks, &end_of_pass);
    while (ready_tasks.next != &end_of_pass) {
        struct task *task = container_of(ready_tasks.next, struct task, in_ready);

        list_remove(&task->in_ready);
        if (!task->type->advance(task))
            continue;
        list_remove(&task->in_running);
        list_remove(&task->in_ready);
        task->completion->pending--;
        job.unsettled--;
        ended = true;
    }
    list_remove(&end_of_pass);
    return ended;
}
