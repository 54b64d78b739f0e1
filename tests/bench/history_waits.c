#include "tests/bench/history_waits.h"

#include "lib/text.h"
#include "model/wait_name.h"
#include "tests/tools/made_time.h"

#define MEAN_WAIT_US 3000
#define INCIDENT_WAIT_US 330000
#define INCIDENT_S 20

struct MadeWaits {
    FrameBuilder *builder;
    int busy, total_column, neighbours_column;
    uint32_t first_target; /* For each victim, one for each holder. Its own place has its totals. */
    uint64_t random;
};

void made_waits_add_columns(Layout *layout)
{
    for (ValueId value = VALUE_CPU_WAIT; value <= VALUE_CPU_WAITS_100MS; value++)
        ARRAY_PUSH(layout->columns, column_for_value(&value_infos[value]));
}

void made_waits_declare(const Layout *layout, Target *cgroup)
{
    for (ValueId value = VALUE_CPU_WAIT; value <= VALUE_CPU_WAITS_100MS; value++)
        columns_add(&cgroup->columns, layout_find_column(layout, value_infos[value].name));
}

MadeWaits *made_waits_new(FrameBuilder *builder, const Layout *layout, int busy)
{
    MadeWaits waits = {.builder = builder,
                       .busy = busy,
                       .total_column = layout_find_column(layout, value_infos[VALUE_CPU_WAIT].name),
                       .neighbours_column = layout_find_column(layout, value_infos[VALUE_CPU_WAIT_NEIGHBOURS].name),
                       .random = 1};
    for (int pair = 0; pair < busy * busy; pair++) {
        WaitName name = {.victim = builder_target(builder, pair / busy)->name,
                         .is_total = pair / busy == pair % busy,
                         .holder = builder_target(builder, pair % busy)->name,
                         .command = "fleet"};
        SCOPED(free) char *text = wait_name_format(&name);
        Target *target = target_new(TARGET_WAIT, text);
        made_waits_declare(layout, target);
        uint32_t id = builder_add_target(builder, target);
        waits.first_target = pair == 0 ? id : waits.first_target;
    }
    return xmemdup(&waits, sizeof(waits));
}

void made_waits_free(MadeWaits *waits)
{
    free(waits);
}

int64_t made_waits_add_second(MadeWaits *waits, int64_t second)
{
    for (int victim = 0; victim < waits->busy; victim++) {
        uint32_t first = waits->first_target + victim * waits->busy;
        uint64_t total_us = 0;
        for (int holder = 0; holder < waits->busy; holder++) {
            uint64_t us = holder == victim ? 0 : 1 + random_below(&waits->random, 2 * MEAN_WAIT_US / waits->busy);
            if (victim == 0 && second % 3600 < INCIDENT_S &&
                text_equal(builder_target(waits->builder, holder)->name, INCIDENT_CULPRIT))
                us += INCIDENT_WAIT_US;
            builder_add_exact(waits->builder, first + holder, waits->total_column, us);
            total_us += us;
        }
        const uint32_t targets[] = {victim, first + victim};
        for (size_t i = 0; i < LENGTH_OF(targets); i++) {
            builder_add_exact(waits->builder, targets[i], waits->total_column, total_us);
            builder_add_exact(waits->builder, targets[i], waits->neighbours_column, total_us);
        }
    }
    return (int64_t)waits->busy * (waits->busy + 3);
}
