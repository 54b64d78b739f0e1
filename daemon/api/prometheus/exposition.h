/* Prometheus's text format, and pmud's names in it. */
#pragma once

#include "api/prometheus/cgroup_roles.h"
#include "lib/buffer.h"

/* A column's values are in the family of its target's kind and its measure. */
typedef enum {
    MEASURE_EVENTS,
    MEASURE_PARTIAL_EVENTS, /* Its rate is too low, and only ratios within it are right. */
    MEASURE_SECONDS,
    MEASURE_BYTES,
    MEASURE_JOULES,
    MEASURE_BYTES_GAUGE,
    MEASURE_GAUGE,
    MEASURE_COUNT,
} MeasureKind;

/* `ret_factor` takes a sample's value to the base unit. */
MeasureKind measure_kind_of(const Column *column, double *ret_factor);
const char *family_name(TargetKind kind, MeasureKind measure);

void write_heading(Buffer *out, const char *name, const char *type, const char *help);
void write_family_heading(Buffer *out, TargetKind kind, MeasureKind measure);
/* Appends NAME="VALUE", with its comma. */
void write_label(Buffer *out, const char *name, const char *value);
/* Returns, with empty values, those of `namespace`, `pod` and `container` that a cgroup or command lacks. A scrape job
 * with honor_labels would otherwise fill them in with the names of pmud's own pod. */
const char *write_target_labels(Buffer *out, const Target *target, CgroupRole role);
/* A heading, and a series without labels. Its type follows from its name. */
void write_single(Buffer *out, const char *name, const char *help, double value);
