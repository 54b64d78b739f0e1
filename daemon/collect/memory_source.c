/* The machine's memory, swap and OOM kills. */
#include "collect/machine_sources.h"
#include "host/memory.h"

static const ValueId memory_values[] = {VALUE_MEMORY_AVAILABLE, VALUE_SWAP_USED, VALUE_SWAP_IN, VALUE_SWAP_OUT,
                                        VALUE_OOM_KILLS};

typedef struct {
    Source source;
    SourceContext *context;
    ValueColumns columns;
    uint32_t target;
    KeptFile meminfo, vmstat;
    MemoryTotals totals; /* At the last read. */
} MemorySource;

static bool wants(const MemorySource *self, ValueId value)
{
    return self->columns.of[value] >= 0;
}

static void add_level(const MemorySource *self, ValueId value, MemoryFigure level)
{
    if (!wants(self, value))
        return;
    if (level.known)
        builder_add_exact(self->context->builder, self->target, self->columns.of[value], level.number);
    else
        builder_add_unknown(self->context->builder, self->target, self->columns.of[value]);
}

static void add_growth(const MemorySource *self, ValueId value, MemoryFigure last, MemoryFigure now)
{
    source_add_growth(self->context, self->target, self->columns.of[value], last.known && now.known, last.number,
                      now.number);
}

static void read_memory(Source *source, int64_t now_ns __attribute__((unused)))
{
    MemorySource *self = (MemorySource *)source;
    if (wants(self, VALUE_OOM_KILLS) || wants(self, VALUE_SWAP_IN) || wants(self, VALUE_SWAP_OUT)) {
        MemoryTotals now = memory_totals_read(&self->vmstat), last = EXCHANGE(self->totals, now);
        add_growth(self, VALUE_OOM_KILLS, last.oom_kills, now.oom_kills);
        add_growth(self, VALUE_SWAP_IN, last.swapped_in_bytes, now.swapped_in_bytes);
        add_growth(self, VALUE_SWAP_OUT, last.swapped_out_bytes, now.swapped_out_bytes);
    }
    if (wants(self, VALUE_MEMORY_AVAILABLE) || wants(self, VALUE_SWAP_USED)) {
        MemoryLevels levels = memory_levels_read(&self->meminfo);
        add_level(self, VALUE_MEMORY_AVAILABLE, levels.available_bytes);
        add_level(self, VALUE_SWAP_USED, levels.swap_used_bytes);
    }
}

static void free_memory(Source *source)
{
    MemorySource *self = (MemorySource *)source;
    builder_drop_target(self->context->builder, self->target);
    kept_file_done(&self->meminfo);
    kept_file_done(&self->vmstat);
    free(self);
}

static Source *memory_source_new(SourceContext *context)
{
    ValueColumns columns = source_value_columns(context, memory_values, LENGTH_OF(memory_values));
    if (!columns.any)
        return NULL;
    Target *target = target_new(TARGET_MACHINE, "memory");
    value_columns_declare(&columns, target);
    MemorySource *self = xcalloc(1, sizeof(*self));
    self->source = (Source){.read = read_memory, .free = free_memory, .wake_fd = -1};
    self->context = context;
    self->columns = columns;
    self->target = builder_add_target(context->builder, target);
    return &self->source;
}

const MachineSourceType memory_source_type = {.create = memory_source_new, .descriptors = 2};
