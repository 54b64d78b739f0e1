/* The commands and processes of a generated history, stored as the recorder would store them.
 *
 * - Each busy cgroup of the fleet has one process, which runs in every second.
 * - /system.slice/shop.service has 30 workers, each of which runs in a third of the seconds. A day and an hour before
 * the end, or halfway through a history of under two days, worker RUNAWAY_PID takes a whole CPU for ten minutes, and is
 * killed.
 * - Four services start two million short processes a day, of 40 commands each. They use from 0.5 to 50 ms, evenly on a
 *   logarithmic scale, so half of them are large enough for a row. The first starts so many that its quota cuts them.
 */
#pragma once

#include "collect/builder.h"

#define RUNAWAY_PID 2017

typedef struct MadeTasks MadeTasks;

/* Adds pmud's values for processes to a layout that has the software events. */
void made_tasks_add_columns(Layout *layout);
MadeTasks *made_tasks_new(FrameBuilder *builder, const Layout *layout, int64_t start_ns, int64_t seconds);
void made_tasks_free(MadeTasks *tasks);
/* Returns how many values that are not zero it has added. */
int64_t made_tasks_add_second(MadeTasks *tasks, int64_t second);
