/* The machine's network interfaces. A host can have thousands, one for each container, so a tick reads only a bounded
 * number, and the more there are, the less often it looks for new ones.
 *
 * A new interface need not have counted from 0: it may have been renamed, or moved from another namespace. So what it
 * did in the interval in which it is found is unknown.
 *
 * An interface keeps its five files open while pmud has over half of its descriptors free. */
#include <fcntl.h>

#include "collect/descriptors.h"
#include "collect/machine_sources.h"
#include "host/interface.h"
#include "host/shortage.h"
#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/text.h"

#define MAX_PHYSICAL_INTERFACES 32
#define MAX_VIRTUAL_INTERFACES 16
/* With up to this many interfaces, each tick looks for new ones. Each further one adds to the time between searches. */
#define MAX_LISTED_EACH_TICK 16
#define SEARCH_PERIOD_PER_INTERFACE_NS (50 * NS_PER_MS)
#define MAX_SEARCH_PERIOD_NS NS_PER_MINUTE

static const ValueId interface_values[] = {VALUE_NET_RECEIVED, VALUE_NET_SENT, VALUE_NET_DROPPED};

typedef struct {
    Interface interface;
    bool is_virtual;
    uint32_t target;
    InterfaceCounts last;
} RecordedInterface;

typedef ARRAY(RecordedInterface) RecordedInterfaces;

typedef struct {
    Source source;
    SourceContext *context;
    ValueColumns columns;
    int directory, max_kept_fd;
    KeptFile list;
    InterfaceLines lines;
    RecordedInterfaces recorded;
    int64_t read_ns, next_search_ns;
} InterfaceSource;

/* Returns whether the interface is still there. */
static bool add_growth(const InterfaceSource *self, RecordedInterface *recorded)
{
    InterfaceCounts now;
    bool present = interface_read(&recorded->interface, self->directory, self->max_kept_fd, &now);
    InterfaceCounts last = EXCHANGE(recorded->last, now);
    bool known = last.known && now.known;
    const int *columns = self->columns.of;
    uint32_t target = recorded->target;
    source_add_growth(self->context, target, columns[VALUE_NET_RECEIVED], known, last.received_bytes,
                      now.received_bytes);
    source_add_growth(self->context, target, columns[VALUE_NET_SENT], known, last.sent_bytes, now.sent_bytes);
    source_add_growth(self->context, target, columns[VALUE_NET_DROPPED], known, last.dropped_packets,
                      now.dropped_packets);
    return present;
}

static void read_interfaces(Source *source, int64_t now_ns)
{
    InterfaceSource *self = (InterfaceSource *)source;
    self->read_ns = now_ns;
    size_t kept = 0;
    ARRAY_FOREACH (recorded, self->recorded) {
        bool present = add_growth(self, recorded);
        if (present) {
            self->recorded.items[kept++] = *recorded;
            continue;
        }
        /* It may have been renamed, and is worth a search of its own. */
        if (!recorded->is_virtual)
            self->next_search_ns = now_ns;
        interface_done(&recorded->interface);
        builder_retire_target(self->context->builder, recorded->target);
    }
    self->recorded.count = kept;
}

static bool is_recorded(const InterfaceSource *self, const char *name)
{
    ARRAY_FOREACH (recorded, self->recorded)
        if (text_equal(recorded->interface.name, name))
            return true;
    return false;
}

static bool has_room(const InterfaceSource *self, bool is_virtual)
{
    size_t count = 0;
    ARRAY_FOREACH (recorded, self->recorded)
        count += recorded->is_virtual == is_virtual;
    return count < (is_virtual ? MAX_VIRTUAL_INTERFACES : MAX_PHYSICAL_INTERFACES);
}

static void note_limit(const InterfaceSource *self, bool is_virtual)
{
    strings_add_unique(self->context->notes, "only the %d oldest %s network interfaces are recorded",
                       is_virtual ? MAX_VIRTUAL_INTERFACES : MAX_PHYSICAL_INTERFACES,
                       is_virtual ? "virtual" : "physical");
}

static void start_recording(InterfaceSource *self, const RecordedInterface *found)
{
    RecordedInterface *recorded = ARRAY_PUSH(self->recorded, *found);
    SCOPED(free) char *name = text_printable(found->interface.name);
    Target *target = target_new(TARGET_INTERFACE, name);
    target->key = found->interface.instance;
    value_columns_declare(&self->columns, target);
    recorded->target = builder_add_target(self->context->builder, target);
    add_growth(self, recorded);
}

static int compare_ages(const void *left, const void *right)
{
    uint64_t a = ((const RecordedInterface *)left)->interface.instance;
    uint64_t b = ((const RecordedInterface *)right)->interface.instance;
    return (a > b) - (a < b);
}

/* The oldest come first, since lo, bonds, bridges and VLANs are made before the containers' veths. */
static RecordedInterfaces find_new_interfaces(const InterfaceSource *self)
{
    RecordedInterfaces found = {0};
    bool takes_virtual = has_room(self, /* is_virtual */ true), left_out = false;
    ARRAY_FOREACH (line, self->lines) {
        if (!line->used || is_recorded(self, line->name))
            continue;
        bool is_virtual = interface_is_virtual(self->directory, line->name);
        if (is_virtual && !takes_virtual) {
            left_out = true;
            continue;
        }
        uint64_t instance = interface_instance(self->directory, line->name);
        if (instance == 0)
            continue;
        RecordedInterface *entry = ARRAY_PUSH(found, (RecordedInterface){.is_virtual = is_virtual});
        interface_init(&entry->interface, line->name, instance);
    }
    if (left_out)
        note_limit(self, /* is_virtual */ true);
    if (found.count > 1)
        qsort(found.items, found.count, sizeof(*found.items), compare_ages);
    return found;
}

/* It can take milliseconds, so it comes after every source's reading. */
static void search_if_due(Source *source)
{
    InterfaceSource *self = (InterfaceSource *)source;
    if (self->read_ns < self->next_search_ns)
        return;
    interfaces_list(&self->list, &self->lines);
    int64_t excess = (int64_t)self->lines.count - MAX_LISTED_EACH_TICK;
    self->next_search_ns = self->read_ns + MIN(excess * SEARCH_PERIOD_PER_INTERFACE_NS, MAX_SEARCH_PERIOD_NS);

    RecordedInterfaces found = find_new_interfaces(self);
    bool full[2] = {false, false}; /* By is_virtual. */
    ARRAY_FOREACH (entry, found) {
        /* The list repeats a line if interfaces come or go while it is read. */
        if (full[entry->is_virtual] || is_recorded(self, entry->interface.name))
            continue;
        full[entry->is_virtual] = !has_room(self, entry->is_virtual);
        if (full[entry->is_virtual])
            note_limit(self, entry->is_virtual);
        else
            start_recording(self, entry);
    }
    free(found.items);
}

static void free_interfaces(Source *source)
{
    InterfaceSource *self = (InterfaceSource *)source;
    ARRAY_FOREACH (recorded, self->recorded) {
        interface_done(&recorded->interface);
        builder_drop_target(self->context->builder, recorded->target);
    }
    free(self->recorded.items);
    free(self->lines.items);
    kept_file_done(&self->list);
    close(self->directory);
    free(self);
}

static Source *interface_source_new(SourceContext *context)
{
    ValueColumns columns = source_value_columns(context, interface_values, LENGTH_OF(interface_values));
    if (!columns.any)
        return NULL;
    SCOPED(free) char *path = sysroot_path(INTERFACE_DIRECTORY);
    int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) {
        shortage_note(-errno);
        return NULL;
    }
    InterfaceSource *self = xcalloc(1, sizeof(*self));
    self->source =
        (Source){.read = read_interfaces, .after_reads = search_if_due, .free = free_interfaces, .wake_fd = -1};
    self->context = context;
    self->columns = columns;
    self->directory = directory;
    self->max_kept_fd = descriptors_max_kept();
    return &self->source;
}

/* The folder, the list, and a file that is not kept open. */
const MachineSourceType interface_source_type = {.create = interface_source_new, .descriptors = 3};
