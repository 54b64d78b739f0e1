#include "collect/pressure_source.h"

#include <fcntl.h>

#include "collect/machine_sources.h"
#include "collect/time_share.h"
#include "host/pressure.h"
#include "host/sysroot.h"
#include "lib/clock.h"

static const struct {
    const char *name;
    ValueId some, full;
} resources[] = {
    {"cpu", VALUE_PSI_CPU_SOME, VALUE_PSI_CPU_FULL},
    {"memory", VALUE_PSI_MEMORY_SOME, VALUE_PSI_MEMORY_FULL},
    {"io", VALUE_PSI_IO_SOME, VALUE_PSI_IO_FULL},
};

typedef struct {
    int column; /* -1 if it is not wanted. */
    bool has_total;
    uint64_t total_us, owed_us;
} PressureLine;

typedef struct {
    int fd; /* -1 if neither line is wanted. */
    PressureLine some, full;
} MachinePressureFile;

typedef struct {
    Source source;
    SourceContext *context;
    uint32_t target;
    int64_t read_ns;
    MachinePressureFile files[LENGTH_OF(resources)];
} PressureSource;

static int open_resource(size_t resource)
{
    SCOPED(free) char *path = sysroot_path("/proc/pressure/%s", resources[resource].name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

char *pressure_source_why_not(ValueId value)
{
    size_t resource = 0;
    while (resource < LENGTH_OF(resources) - 1 && resources[resource].some != value &&
           resources[resource].full != value)
        resource++;
    PressureTotals totals;
    SCOPED(close) int fd = open_resource(resource);
    if (fd < 0 || pressure_read(fd, &totals) < 0)
        return xstrdup("the kernel gives no pressure stall information; it needs CONFIG_PSI, and psi=1 at boot");
    if (!(value == resources[resource].some ? totals.has_some : totals.has_full))
        return xasprintf("this kernel's /proc/pressure/%s has no such line", resources[resource].name);
    return NULL;
}

static void add_line(PressureSource *self, PressureLine *line, bool has_total, uint64_t total_us, uint64_t interval_us)
{
    if (line->column < 0)
        return;
    Tally tally = {.missing = true};
    if (line->has_total && has_total && total_us >= line->total_us) {
        line->owed_us += total_us - line->total_us;
        tally = time_share_take(&line->owed_us, interval_us);
    }
    builder_add_tally(self->context->builder, self->target, line->column, &tally);
    line->has_total = has_total;
    line->total_us = total_us;
}

static void read_files(Source *source, int64_t now_ns)
{
    PressureSource *self = (PressureSource *)source;
    uint64_t interval_us = (now_ns - EXCHANGE(self->read_ns, now_ns)) / NS_PER_US;
    for (MachinePressureFile *file = self->files; file < self->files + LENGTH_OF(self->files); file++) {
        PressureTotals totals = {0};
        if (file->fd >= 0)
            pressure_read(file->fd, &totals);
        add_line(self, &file->some, totals.has_some, totals.some_us, interval_us);
        add_line(self, &file->full, totals.has_full, totals.full_us, interval_us);
    }
}

static void free_files(Source *source)
{
    PressureSource *self = (PressureSource *)source;
    for (size_t i = 0; i < LENGTH_OF(self->files); i++)
        close_scoped(&self->files[i].fd);
    builder_drop_target(self->context->builder, self->target);
    free(self);
}

static int declare_column(const SourceContext *context, ValueId value, Target *target)
{
    int column = source_value_column(context, value);
    if (column < 0 || !value_is_of(&value_infos[value], TARGET_MACHINE))
        return -1;
    columns_add(&target->columns, column);
    return column;
}

static Source *pressure_source_new(SourceContext *context)
{
    SCOPED(target_unref) Target *target = target_new(TARGET_MACHINE, "all");
    SCOPED(free) PressureSource *self = xcalloc(1, sizeof(*self));
    bool any_wanted = false;
    for (size_t i = 0; i < LENGTH_OF(resources); i++) {
        MachinePressureFile *file = &self->files[i];
        file->some.column = declare_column(context, resources[i].some, target);
        file->full.column = declare_column(context, resources[i].full, target);
        bool wanted = file->some.column >= 0 || file->full.column >= 0;
        file->fd = wanted ? open_resource(i) : -1;
        any_wanted |= wanted;
    }
    if (!any_wanted)
        return NULL;
    self->source = (Source){.read = read_files, .free = free_files, .wake_fd = -1};
    self->context = context;
    self->target = builder_add_target(context->builder, STEAL(target));
    return &STEAL(self)->source;
}

const MachineSourceType pressure_source_type = {.create = pressure_source_new, .descriptors = LENGTH_OF(resources)};
