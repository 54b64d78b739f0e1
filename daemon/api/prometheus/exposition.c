#include "api/prometheus/exposition.h"

#include <pthread.h>

#include "lib/text.h"
#include "model/cgroup_part.h"

#define NO_POD "namespace=\"\",pod=\"\","
#define NO_CONTAINER "container=\"\","

static const struct {
    const char *suffix, *help;
} measure_infos[MEASURE_COUNT] = {
    [MEASURE_EVENTS] = {"events_total", "Events counted"},
    [MEASURE_PARTIAL_EVENTS] = {"partial_events_total", "Events counted in only some intervals"},
    [MEASURE_SECONDS] = {"seconds_total", "Time counted"},
    [MEASURE_BYTES] = {"bytes_total", "Bytes counted"},
    [MEASURE_JOULES] = {"joules_total", "Energy used"},
    [MEASURE_BYTES_GAUGE] = {"bytes", "Latest size"},
    [MEASURE_GAUGE] = {"reading", "Latest reading"},
};

/* Each kind has families of its own, so that no sum over one counts the same work twice. */
static char family_names[TARGET_KIND_COUNT][MEASURE_COUNT][64];

static void name_families(void)
{
    for (TargetKind kind = 0; kind < TARGET_KIND_COUNT; kind++)
        for (MeasureKind measure = 0; kind_infos[kind].prometheus_family && measure < MEASURE_COUNT; measure++)
            snprintf(family_names[kind][measure], sizeof(family_names[kind][measure]), "pmud_%s_%s",
                     kind_infos[kind].prometheus_family, measure_infos[measure].suffix);
}

MeasureKind measure_kind_of(const Column *column, double *ret_factor)
{
    static const struct {
        const char *unit;
        MeasureKind measure;
        double factor;
    } units[] = {
        {"ns", MEASURE_SECONDS, 1e-9}, {"us", MEASURE_SECONDS, 1e-6}, {"ms", MEASURE_SECONDS, 1e-3},
        {"B", MEASURE_BYTES, 1},       {"Bytes", MEASURE_BYTES, 1},   {"MiB", MEASURE_BYTES, 0x1p20},
        {"Joules", MEASURE_JOULES, 1},
    };
    MeasureKind measure = MEASURE_EVENTS;
    *ret_factor = column->scale;
    for (size_t i = 0; i < LENGTH_OF(units); i++) {
        if (text_equal(column->unit, units[i].unit)) {
            measure = units[i].measure;
            *ret_factor *= units[i].factor;
        }
    }
    if (!column->gauge)
        return measure;
    return measure == MEASURE_BYTES ? MEASURE_BYTES_GAUGE : MEASURE_GAUGE;
}

const char *family_name(TargetKind kind, MeasureKind measure)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, name_families);
    return family_names[kind][measure];
}

void write_heading(Buffer *out, const char *name, const char *type, const char *help)
{
    const char *const parts[] = {"# HELP ", name, " ", help, "\n# TYPE ", name, " ", type, "\n"};
    for (size_t i = 0; i < LENGTH_OF(parts); i++)
        buffer_add(out, parts[i]);
}

void write_family_heading(Buffer *out, TargetKind kind, MeasureKind measure)
{
    SCOPED(free) char *help = xasprintf("%s for %s.", measure_infos[measure].help, kind_infos[kind].description);
    write_heading(out, family_name(kind, measure), measure >= MEASURE_BYTES_GAUGE ? "gauge" : "counter", help);
}

void write_label(Buffer *out, const char *name, const char *value)
{
    SCOPED(free) char *printable = text_printable(value);
    buffer_add(out, name);
    buffer_add(out, "=\"");
    for (const char *c = printable; *c; c++) {
        if (*c == '\\' || *c == '"')
            buffer_add_char(out, '\\');
        buffer_add_char(out, *c);
    }
    buffer_add(out, "\",");
}

static void write_number_label(Buffer *out, const char *name, int number)
{
    SCOPED(free) char *text = xasprintf("%d", number);
    write_label(out, name, text);
}

/* A pod or container that no runtime has named is HOLDER/ID, and any other cgroup is HOLDER/NAME. */
static bool has_runtimes_name(const Target *target, const Strings *label_parts)
{
    SCOPED(cgroup_part_done)
    CgroupPart own = cgroup_part_parse(basename(target->name), /* parent */ NULL, /* depth */ 1);
    return (own.kind == PART_CONTAINER || own.kind == PART_KUBERNETES_POD) &&
           !text_equal(label_parts->items[label_parts->count - 1], own.name);
}

/* The label of a pod is NAMESPACE/POD, and that of its container NAMESPACE/POD/CONTAINER. */
static const char *write_cgroup_labels(Buffer *out, const Target *target, CgroupRole role)
{
    SCOPED(strings_done) Strings parts = {0};
    strings_split(&parts, target->label ?: "", "/");
    bool has_pods_form =
        role.is_container ? cgroup_is_of_kubernetes(target) && parts.count == 3 : role.is_pod && parts.count == 2;
    bool has_pod = has_pods_form && has_runtimes_name(target, &parts);
    /* A sum over containers must not count one that another holds, as in a build job that runs Docker. */
    bool has_container = role.is_container && parts.count > 0 && (has_pod || !role.in_container);
    if (has_pod) {
        write_label(out, "namespace", parts.items[0]);
        write_label(out, "pod", parts.items[1]);
    }
    if (has_container)
        write_label(out, "container", parts.items[parts.count - 1]);
    if (role.is_workload)
        write_label(out, "workload", target->label ?: target->name);
    if (has_pod)
        return has_container ? "" : NO_CONTAINER;
    return has_container ? NO_POD : NO_POD NO_CONTAINER;
}

const char *write_target_labels(Buffer *out, const Target *target, CgroupRole role)
{
    const KindInfo *info = &kind_infos[target->kind];
    if (kind_is_in_cgroup(target->kind)) {
        SCOPED(task_name_done) TaskName name = task_name_of(target);
        write_label(out, "cgroup", name.cgroup);
        write_label(out, "command", name.command);
        return NO_POD NO_CONTAINER;
    }
    if (info->prometheus_label)
        write_label(out, info->prometheus_label, target->name);
    if (info->has_place)
        write_number_label(out, "socket", target->place.socket);
    if (target->label)
        write_label(out, "name", target->label);
    return target->kind == TARGET_CGROUP ? write_cgroup_labels(out, target, role) : "";
}

void write_single(Buffer *out, const char *name, const char *help, double value)
{
    write_heading(out, name, text_equal(strrchr(name, '_'), "_total") ? "counter" : "gauge", help);
    buffer_add(out, name);
    buffer_add_char(out, ' ');
    buffer_add_real(out, value);
    buffer_add_char(out, '\n');
}
