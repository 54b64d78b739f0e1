#include "client/measure/measurements.h"

#include <fcntl.h>
#include <math.h>
#include <sys/uio.h>

#include "client/display/column_facts.h"
#include "client/output.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/text.h"

const char *measurement_event(const char *name)
{
    if (text_equal(name, "instructions"))
        return "instructions:u";
    return text_equal(name, "cycles") ? "cycles:u" : name;
}

/* Without root an event gets the suffix :u. A clock is the same either way, and keeps its plain name. */
static const Samples *find_measured(const SampleSet *set, const char *name, const char **ret_label)
{
    const Samples *exact = samples_find(set, measurement_event(name));
    *ret_label = name;
    if (exact)
        return exact;
    ARRAY_FOREACH (samples, *set) {
        if (!column_is_user_mode_of(samples->name, name))
            continue;
        if (!column_is(name, TRAIT_CLOCK))
            *ret_label = samples->name;
        return samples;
    }
    return NULL;
}

static void add_line(Buffer *lines, const char *topic, const char *label, const Samples *samples)
{
    bool is_time = text_equal(samples->unit, "ns") || text_equal(samples->unit, "us");
    double per_unit = !is_time ? 1 : text_equal(samples->unit, "ns") ? NS_PER_S : NS_PER_S / NS_PER_US;
    SCOPED(free) char *metric = xasprintf("%s" TOPIC_SEPARATOR "%s", topic, label);
    SCOPED(json_decref)
    json_t *line =
        json_pack("{so sf ss*}", "metric", json_text(metric), "value", samples->overall.real / per_unit, "unit",
                  is_time          ? "s"
                  : *samples->unit ? samples->unit
                                   : NULL);
    if (samples->values.count > 1)
        json_object_set_new(line, "samples", json_array());
    for (size_t i = 0; samples->values.count > 1 && i < samples->values.count; i++)
        json_array_append_new(json_object_get(line, "samples"), json_real(samples->values.items[i] / per_unit));
    if (samples->exit_status != 0)
        json_object_set_new(line, "exit_status", json_integer(samples->exit_status));
    if (samples->outlived)
        json_object_set_new(line, "outlived", json_true());
    SCOPED(free) char *text = json_dumps(line, JSON_REAL_PRECISION(15) | JSON_ENSURE_ASCII);
    buffer_add(lines, text);
    buffer_add_char(lines, '\n');
}

/* In one write, so that benchmarks that run side by side cannot mix their lines. */
static int append_lines(const char *path, Buffer *lines, Error *error)
{
    SCOPED(close) int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return error_set(error, -errno, "cannot write %s: %m", path);
    char last = '\n';
    off_t size = lseek(fd, 0, SEEK_END);
    bool unended = size > 0 && pread(fd, &last, 1, size - 1) == 1 && last != '\n';
    struct iovec parts[] = {{.iov_base = "\n", .iov_len = unended},
                            {.iov_base = lines->items, .iov_len = lines->count}};
    errno = ENOSPC;
    if (writev(fd, parts, LENGTH_OF(parts)) == (ssize_t)(unended + lines->count))
        return 0;
    int r = error_set(error, -errno, "cannot write %s: %m", path);
    if (size < 0) /* A pipe or device. */
        return r;
    int truncated = ftruncate(fd, size);
    if (truncated < 0)
        return error_prefix(error, "its last line may be cut short: ");
    return r;
}

int measurements_write(const Measurements *measurements, const SampleSet *set, Error *error)
{
    SCOPED(strings_done) Strings labels = {0};
    SCOPED(free) const Samples **found = xcalloc(measurements->names.count, sizeof(*found));
    ARRAY_FOREACH (name, measurements->names) {
        const char *label;
        const Samples *samples = find_measured(set, *name, &label);
        Quality quality = samples && samples->overall.present ? samples->overall.quality : QUALITY_UNSUPPORTED;
        if (quality > QUALITY_SCALED && measurements->strict)
            return error_set(error, ERROR_UNMEASURABLE, "%s is %s, so nothing is written", *name,
                             quality_names[quality]);
        if (quality != QUALITY_EXACT)
            log_warning("%s is %s%s", *name, quality_names[quality],
                        quality == QUALITY_SCALED ? ", so it is an estimate; --exact avoids that"
                                                  : ", and is left out");
        if (quality <= QUALITY_SCALED) {
            found[labels.count] = samples;
            strings_add(&labels, label);
        }
    }
    SCOPED(buffer_done) Buffer lines = {0};
    ARRAY_FOREACH (topic, measurements->topics)
        for (size_t i = 0; i < labels.count; i++)
            add_line(&lines, *topic, labels.items[i], found[i]);

    if (measurements->append && !text_equal(measurements->path, "-"))
        return append_lines(measurements->path, &lines, error);
    SCOPED(output_done) Output output = {0};
    int r = output_open(measurements->path, &output, error);
    if (r == 0)
        r = output_write(&output, &lines, error);
    if (r < 0)
        return r;
    return output_finish(&output, error);
}

static int add_line_to_samples(const json_t *entry, Samples *samples, Error *error)
{
    const json_t *runs = json_object_get(entry, "samples");
    double value = json_number_value(json_object_get(entry, "value"));
    size_t earlier = samples->values.count;
    bool all_numbers = !runs || json_is_array(runs);
    for (size_t i = 0; i < json_array_size(runs); i++) {
        all_numbers &= json_is_number(json_array_get(runs, i));
        ARRAY_PUSH(samples->values, json_number_value(json_array_get(runs, i)));
    }
    if (!all_numbers)
        return error_set(error, ERROR_USAGE, "\"samples\" must be an array of numbers");
    if (samples->values.count == earlier)
        ARRAY_PUSH(samples->values, value);

    double share = (double)(samples->values.count - earlier) / samples->values.count;
    samples->overall =
        (Value){.present = true, .real = samples->overall.real + (value - samples->overall.real) * share};
    int status = fmin(fabs(json_number_value(json_object_get(entry, "exit_status"))), UINT8_MAX);
    samples->exit_status = earlier == 0 || samples->exit_status == status ? status : MIXED_STATUSES;
    samples->outlived |= json_get_bool(entry, "outlived");
    return 0;
}

static int read_line(const char *line, size_t length, SampleSet *set, Error *error)
{
    json_error_t cause;
    SCOPED(json_decref) json_t *entry = json_loadb(line, length, JSON_DECODE_INT_AS_REAL, &cause);
    if (!entry)
        return error_set(error, ERROR_USAGE, "not a line of JSON in UTF-8: %s", cause.text);
    const char *name = json_get_string(entry, "metric"), *unit = json_get_string(entry, "unit") ?: "";
    if (!name || !json_is_number(json_object_get(entry, "value")))
        return error_set(error, ERROR_USAGE, "a measurement needs a string \"metric\" and a number \"value\"");
    Samples *samples = samples_named(set, name, unit);
    if (!text_equal(samples->unit, unit))
        return error_set(error, ERROR_USAGE, "%s has the unit '%s' here, and '%s' before", name, unit, samples->unit);
    return add_line_to_samples(entry, samples, error);
}

int measurements_read(const char *path, SampleSet *ret, Error *error)
{
    SCOPED(fclose) FILE *file = fopen(path, "re");
    SCOPED(free) char *line = NULL;
    size_t capacity = 0, number = 0;
    while (file) {
        ssize_t length = getline(&line, &capacity, file);
        if (length <= 0)
            break;
        const char *start = text_after(line, UTF8_MARK) ?: line;
        start += strspn(start, " \t\r\n");
        number++;
        if (start == line + length)
            continue;
        int r = read_line(start, line + length - start, ret, error);
        if (r < 0)
            return error_prefix(error, "%s:%zu: ", path, number);
    }
    if (!file || ferror(file))
        return error_set(error, -errno, "cannot read %s: %m", path);
    return ret->count > 0 ? 0 : error_set(error, ERROR_UNMEASURABLE, "%s has no measurements", path);
}
