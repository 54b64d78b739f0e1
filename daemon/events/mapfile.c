#include "events/mapfile.h"

#include <libgen.h>
#include <regex.h>

#include "lib/buffer.h"
#include "lib/file.h"
#include "lib/text.h"

#define MAPFILE_NAME "mapfile.csv"
#define MIDR_VARIANT_AND_REVISION UINT64_C(0x00f0000f)
/* Spreadsheets save with any of these. */
#define SEPARATORS ",;\t"

enum {
    FIELD_KEY,
    FIELD_VERSION,
    FIELD_FOLDER,
    FIELD_TYPE,
    FIELD_COUNT
};

bool cpuid_is_arm(const char *cpuid)
{
    return text_after(cpuid, "0x");
}

char *mapfile_path(const char *event_dir, const char *cpuid)
{
    SCOPED(free) char *folder = xasprintf("%s/%s", event_dir, cpuid_is_arm(cpuid) ? "arm64" : "x86");
    SCOPED(strings_done) Strings names = {0};
    directory_list(folder, &names);
    ARRAY_FOREACH (name, names)
        if (strcasecmp(*name, MAPFILE_NAME) == 0 && !strings_contain(&names, MAPFILE_NAME))
            return xasprintf("%s/%s", folder, *name);
    return xasprintf("%s/%s", folder, MAPFILE_NAME);
}

static bool key_matches(const char *pattern, const char *cpuid)
{
    if (cpuid_is_arm(cpuid))
        return ((strtoull(pattern, NULL, 16) ^ strtoull(cpuid, NULL, 16)) & ~MIDR_VARIANT_AND_REVISION) == 0;

    /* The stepping counts only where the pattern has one. */
    SCOPED(free) char *anchored = xasprintf("^(%s)(-[0-9A-F]+)?$", pattern);
    regex_t regex;
    if (regcomp(&regex, anchored, REG_EXTENDED | REG_NOSUB | REG_ICASE) != 0)
        return false;
    bool matches = regexec(&regex, cpuid, 0, NULL, 0) == 0;
    regfree(&regex);
    return matches;
}

/* Adds a line's fields, without their quotes and the spaces around them. No key or folder has a quote in it. */
static void split_fields(const char *line, Strings *fields)
{
    for (const char *at = line;; at++) {
        SCOPED(buffer_done) Buffer field = {0};
        bool quoted = false;
        for (; *at && (quoted || !strchr(SEPARATORS, *at)); at++) {
            if (*at == '"')
                quoted = !quoted;
            else if (*at != ' ' || field.count > 0)
                buffer_add_char(&field, *at);
        }
        while (field.count > 0 && field.items[field.count - 1] == ' ')
            field.count--;
        ARRAY_PUSH(*fields, xstrndup(field.items ?: "", field.count));
        if (!*at)
            return;
    }
}

char *mapfile_find_folder(const char *event_dir, const char *cpuid, Error *error)
{
    SCOPED(free) char *path = mapfile_path(event_dir, cpuid);
    SCOPED(free) char *text = NULL;
    int r = file_read(AT_FDCWD, path, &text);
    if (r == -ENOENT)
        error_write(error, r, "there are no vendor event tables in %s; get them with 'pmud-fetch-event-tables'",
                    event_dir);
    else if (r < 0)
        error_write(error, r, "cannot read %s: %m", path);
    if (r < 0)
        return NULL;

    SCOPED(strings_done) Strings lines = {0};
    strings_split(&lines, text_after(text, UTF8_MARK) ?: text, "\r\n");
    bool has_rows = false;
    ARRAY_FOREACH (line, lines) {
        SCOPED(strings_done) Strings fields = {0};
        split_fields(*line, &fields);
        const char *key = fields.items[FIELD_KEY];
        if (*key == '#' || !*key)
            continue;
        bool whole = fields.count >= FIELD_COUNT && *fields.items[FIELD_FOLDER];
        has_rows |= whole;
        if (!key_matches(key, cpuid))
            continue;
        if (whole)
            return xasprintf("%s/%s", dirname(path), fields.items[FIELD_FOLDER]);
        error_write(error, -EINVAL, "%s: the row '%.200s' needs four fields: CPU, version, folder and type", path,
                    *line);
        return NULL;
    }
    if (has_rows)
        error_write(error, -ENOENT, "%s has no table for the CPU '%s'; give 'pmud-fetch-event-tables' a newer kernel",
                    path, cpuid);
    else
        error_write(error, -EINVAL, "%s has no row of CPU, version, folder and type; save it as CSV in UTF-8", path);
    return NULL;
}
