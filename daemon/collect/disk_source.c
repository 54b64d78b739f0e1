/* The machine's disks, from /proc/diskstats. Partitions and volumes are left out, since their I/O is their disks' too.
 */
#include <fcntl.h>
#include <sys/sysmacros.h>

#include "collect/machine_sources.h"
#include "collect/time_share.h"
#include "host/block.h"
#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/map.h"
#include "lib/text.h"

#define SECTOR_BYTES 512
#define US_PER_MS 1000

/* The first fields after a device's name. */
enum {
    FIELD_READS,
    FIELD_READS_MERGED,
    FIELD_SECTORS_READ,
    FIELD_READ_MS,
    FIELD_WRITES,
    FIELD_WRITES_MERGED,
    FIELD_SECTORS_WRITTEN,
    FIELD_WRITE_MS,
    FIELD_IN_FLIGHT,
    FIELD_BUSY_MS,
    FIELD_COUNT,
};

static const ValueId disk_values[] = {VALUE_DISK_READ, VALUE_DISK_WRITE, VALUE_DISK_OPS, VALUE_DISK_BUSY,
                                      VALUE_DISK_WAIT};

/* A line of the file. */
typedef struct {
    dev_t number;
    char name[64];
    uint64_t fields[FIELD_COUNT];
} DiskLine;

typedef struct {
    DiskLine last;
    uint64_t seen_in; /* The reading that last had its line. */
    bool classified, is_target;
    uint32_t target;
    uint64_t busy_owed_us;
} Disk;

typedef struct {
    Source source;
    SourceContext *context;
    int columns[VALUE_COUNT];
    Map disks; /* By device number. It has every line, so that each device is classified once. */
    uint64_t reading;
    bool has_baseline; /* The last reading succeeded. */
    int64_t read_ns;
} DiskSource;

static bool parse_line(const char *text, DiskLine *ret)
{
    char *rest;
    unsigned long major_number = strtoul(text, &rest, 10), minor_number = strtoul(rest, &rest, 10);
    rest += strspn(rest, " ");
    size_t length = strcspn(rest, " ");
    if (length == 0 || length >= sizeof(ret->name))
        return false;
    *ret = (DiskLine){.number = makedev(major_number, minor_number)};
    memcpy(ret->name, rest, length);
    rest += length;
    for (int field = 0; field < FIELD_COUNT; field++) {
        const char *start = rest;
        ret->fields[field] = strtoull(start, &rest, 10);
        if (rest == start)
            return false;
    }
    return true;
}

/* Many machines have devices that are never used, such as nbd0 to nbd15. A disk is a target from its first request. */
static void classify_if_used(DiskSource *self, Disk *disk, const DiskLine *line)
{
    bool used = line->fields[FIELD_READS] || line->fields[FIELD_WRITES] || line->fields[FIELD_IN_FLIGHT];
    if (disk->classified || !used)
        return;
    disk->classified = true;
    SCOPED(block_device_done) BlockDevice device = block_device_read(line->number);
    /* The paths of an NVMe multipath disk have lines, but no place in sysfs. */
    disk->is_target = device.kind == BLOCK_DISK && device.instance != 0;
    if (!disk->is_target)
        return;
    Target *target = target_new(TARGET_DISK, line->name);
    target->key = device.instance;
    for (size_t i = 0; i < LENGTH_OF(disk_values); i++)
        if (self->columns[disk_values[i]] >= 0)
            columns_add(&target->columns, self->columns[disk_values[i]]);
    disk->target = builder_add_target(self->context->builder, target);
}

static void add_value(const DiskSource *self, const Disk *disk, ValueId value, Tally tally)
{
    if (self->columns[value] >= 0)
        builder_add_tally(self->context->builder, disk->target, self->columns[value], &tally);
}

static void add_unknown(const DiskSource *self, const Disk *disk)
{
    for (size_t i = 0; disk->is_target && i < LENGTH_OF(disk_values); i++)
        add_value(self, disk, disk_values[i], (Tally){.missing = true});
}

static Tally exactly(uint64_t count)
{
    return (Tally){.count = count, .value = count, .measured = true};
}

static void add_growth(const DiskSource *self, Disk *disk, const DiskLine *line, uint64_t interval_us)
{
    uint64_t growth[FIELD_COUNT];
    for (int field = 0; field < FIELD_COUNT; field++)
        growth[field] = line->fields[field] - disk->last.fields[field];
    add_value(self, disk, VALUE_DISK_READ, exactly(growth[FIELD_SECTORS_READ] * SECTOR_BYTES));
    add_value(self, disk, VALUE_DISK_WRITE, exactly(growth[FIELD_SECTORS_WRITTEN] * SECTOR_BYTES));
    add_value(self, disk, VALUE_DISK_OPS, exactly(growth[FIELD_READS] + growth[FIELD_WRITES]));
    /* The kernel prints times in 32 bits, so a busy disk's wrap round within days. */
    uint64_t wait_ms = (uint64_t)(uint32_t)growth[FIELD_READ_MS] + (uint32_t)growth[FIELD_WRITE_MS];
    add_value(self, disk, VALUE_DISK_WAIT, exactly(wait_ms * US_PER_MS));
    disk->busy_owed_us += (uint64_t)(uint32_t)growth[FIELD_BUSY_MS] * US_PER_MS;
    add_value(self, disk, VALUE_DISK_BUSY, time_share_take(&disk->busy_owed_us, interval_us));
}

/* Whether the line is of another device that has been given the same number. */
static bool is_replaced(const Disk *disk, const DiskLine *line)
{
    static const int counts[] = {FIELD_READS, FIELD_SECTORS_READ, FIELD_WRITES, FIELD_SECTORS_WRITTEN};
    for (size_t i = 0; i < LENGTH_OF(counts); i++)
        if (line->fields[counts[i]] < disk->last.fields[counts[i]])
            return true;
    return !text_equal(line->name, disk->last.name);
}

/* What it did before it went is not known. */
static void forget_disk(DiskSource *self, Disk *disk)
{
    add_unknown(self, disk);
    if (disk->is_target)
        builder_retire_target(self->context->builder, disk->target);
    free(map_remove(&self->disks, disk->last.number));
}

static void take_line(DiskSource *self, const DiskLine *line, uint64_t interval_us)
{
    Disk *disk = map_get(&self->disks, line->number);
    if (disk && disk->seen_in == self->reading)
        return; /* Hidden devices may all have the number 0. */
    if (disk && is_replaced(disk, line))
        forget_disk(self, STEAL(disk));
    if (!disk) {
        /* A device that has just appeared has counted from 0. */
        disk = xcalloc(1, sizeof(*disk));
        map_put(&self->disks, line->number, disk);
    }
    classify_if_used(self, disk, line);
    if (disk->is_target && self->has_baseline)
        add_growth(self, disk, line, interval_us);
    else
        add_unknown(self, disk);
    disk->last = *line;
    disk->seen_in = self->reading;
}

static void read_disks(Source *source, int64_t now_ns)
{
    DiskSource *self = (DiskSource *)source;
    uint64_t interval_us = (now_ns - self->read_ns) / NS_PER_US;
    self->read_ns = now_ns;
    self->reading++;
    SCOPED(free) char *text = sysroot_read("/proc/diskstats");
    for (char *rest = text; rest;) {
        DiskLine line;
        if (parse_line(strsep(&rest, "\n"), &line))
            take_line(self, &line, interval_us);
    }
    self->has_baseline = text != NULL;

    ARRAY(Disk *) unseen = {0};
    MAP_FOREACH (entry, &self->disks)
        if (((Disk *)entry->value)->seen_in != self->reading)
            ARRAY_PUSH(unseen, entry->value);
    ARRAY_FOREACH (disk, unseen) {
        if (text)
            forget_disk(self, *disk);
        else
            add_unknown(self, *disk);
    }
    free(unseen.items);
}

static void free_disks(Source *source)
{
    DiskSource *self = (DiskSource *)source;
    MAP_FOREACH (entry, &self->disks) {
        SCOPED(free) Disk *disk = entry->value;
        if (disk->is_target)
            builder_drop_target(self->context->builder, disk->target);
    }
    map_done(&self->disks);
    free(self);
}

static Source *disk_source_new(SourceContext *context)
{
    SCOPED(free) DiskSource *self = xcalloc(1, sizeof(*self));
    bool any_wanted = false;
    for (size_t i = 0; i < LENGTH_OF(disk_values); i++) {
        self->columns[disk_values[i]] = source_value_column(context, disk_values[i]);
        any_wanted |= self->columns[disk_values[i]] >= 0;
    }
    if (!any_wanted)
        return NULL;
    self->source = (Source){.read = read_disks, .free = free_disks, .wake_fd = -1};
    self->context = context;
    return &STEAL(self)->source;
}

const MachineSourceType disk_source_type = {.create = disk_source_new, .descriptors = 1};
