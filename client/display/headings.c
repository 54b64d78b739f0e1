#include "client/display/headings.h"

#include "client/display/column_facts.h"
#include "lib/text.h"

#define RATE_SUFFIX "/s"

/* Disks share headings with the machine and cgroups. NULL if no column has this heading. */
static const ColumnFacts *find_heading(const char *text, const json_t *options, bool any_case)
{
    bool of_disks = text_equal(json_get_string(options, "by"), "disk");
    const ColumnFacts *found = NULL;
    for (const ColumnFacts *facts = column_facts; facts->name; facts++) {
        bool same = facts->heading && (any_case ? strcasecmp : strcmp)(facts->heading, text) == 0;
        if (same && (!found || (of_disks && column_is(facts->name, TRAIT_OF_DISK))))
            found = facts;
    }
    return found;
}

/* Any other count is headed NAME/s. Returns the name, or NULL if the text is not of that form. */
static char *name_of_rate(const char *text)
{
    const char *slash = strchr(text, '/');
    return slash && slash > text && text_equal(slash, RATE_SUFFIX) ? xstrndup(text, slash - text) : NULL;
}

static void replace_sort(json_t *options)
{
    const char *sort = json_get_string(options, "sort");
    if (!sort)
        return;
    const ColumnFacts *facts = find_heading(sort, options, /* any_case */ true);
    SCOPED(free) char *name = facts ? xstrdup(facts->name) : name_of_rate(sort);
    if (name)
        json_object_set_new(options, "sort", json_text(name));
}

/* Adds a word of -e or -M to the list that it belongs in, and returns whether it was a heading. */
static bool sort_word(const char *word, const json_t *options, bool of_metrics, json_t *lists[2])
{
    const ColumnFacts *facts = find_heading(word, options, /* any_case */ false);
    SCOPED(free) char *name = facts ? xstrdup(facts->name) : name_of_rate(word);
    bool is_metric = name ? column_is(name, TRAIT_METRIC) : of_metrics;
    json_array_append_new(lists[is_metric], json_text(name ?: word));
    return name;
}

static void sort_argument(json_t *argument, const json_t *options, bool of_metrics, json_t *lists[2])
{
    SCOPED(strings_done) Strings words = {0};
    /* Commas in a group or among an event's terms part no names. */
    if (!strpbrk(json_string_value(argument), "{="))
        strings_split(&words, json_string_value(argument), ",");
    SCOPED(json_decref) json_t *events = json_array(), *metrics = json_array();
    bool has_heading = false;
    ARRAY_FOREACH (word, words)
        has_heading |= sort_word(*word, options, of_metrics, (json_t *[]){events, metrics});
    if (!has_heading) {
        json_array_append(lists[of_metrics], argument);
        return;
    }
    json_array_extend(lists[false], events);
    json_array_extend(lists[true], metrics);
}

void headings_to_names(const Command *command, json_t *options)
{
    static const char *const keys[] = {"events", "metrics"};
    replace_sort(options);
    if (!command_has_option(command, "metrics") || !command_has_option(command, "since"))
        return;
    SCOPED(json_decref) json_t *events = json_array(), *metrics = json_array();
    json_t *lists[] = {events, metrics};
    for (size_t key = 0; key < LENGTH_OF(keys); key++) {
        const json_t *given = json_object_get(options, keys[key]);
        for (size_t i = 0; i < json_array_size(given); i++)
            sort_argument(json_array_get(given, i), options, key, lists);
    }
    for (size_t key = 0; key < LENGTH_OF(keys); key++) {
        json_object_del(options, keys[key]);
        if (json_array_size(lists[key]) > 0)
            json_object_set(options, keys[key], lists[key]);
    }
}
