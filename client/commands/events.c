#include "client/client.h"
#include "client/display/captions.h"
#include "client/display/json.h"
#include "client/display/table.h"
#include "lib/cpuset.h"
#include "lib/log.h"

static void print_events(const json_t *events)
{
    SCOPED(strings_done) Strings reasons = {0};
    SCOPED(table_free) Table *table = table_new("lllll");
    table_add_texts(table, "NAME", "SOURCE", "COUNTS", "UNIT", "DESCRIPTION");
    size_t i;
    const json_t *event;
    json_array_foreach (events, i, event) {
        const char *alias = json_get_string(event, "alias"), *reason = json_get_string(event, "unsupported");
        table_add(table, "%s%s%s", json_get_string(event, "name"), alias ? " or " : "", alias ?: "");
        table_add(table, "%s", json_get_string(event, "source"));
        if (reason)
            table_add(table, "unsupported [%zu]", footnote_add(&reasons, reason));
        else
            table_add(table, "%s", json_get_bool(event, "user_only") ? "user mode" : "yes");
        table_add(table, "%s", json_get_string(event, "unit"));
        table_add(table, "%s", json_get_string(event, "description"));
    }
    table_print(table, stdout);
    print_footnotes(&reasons);
}

static int list_events(const Invocation *invocation, Error *error)
{
    const char *pattern = invocation->argument_count > 0 ? invocation->arguments[0] : NULL;
    SCOPED(json_decref) json_t *reply = NULL;
    int r =
        client_call(invocation->client, "ListEvents", json_pack("{so}", "pattern", json_text(pattern)), &reply, error);
    if (r < 0)
        return r;
    if (invocation->json)
        print_json(json_object_get(reply, "events"));
    else
        print_events(json_object_get(reply, "events"));
    return 0;
}

static const char *const config_words[] = {"config", "config1", "config2"};

/* A config word may have its top bit set, which jansson and varlink can only carry as a negative number. */
static void print_encodings_json(json_t *encodings)
{
    size_t i;
    json_t *encoding;
    putchar('[');
    json_array_foreach (encodings, i, encoding) {
        const char *separator = i == 0 ? "\n  {" : ",\n  {", *key;
        json_t *value;
        json_object_foreach (encoding, key, value) {
            SCOPED(buffer_done) Buffer name = {0};
            buffer_add_json(&name, key);
            printf("%s%.*s: ", EXCHANGE(separator, ", "), (int)name.count, name.items);
            if (json_is_integer(value))
                printf("%llu", (unsigned long long)json_integer_value(value));
            else
                json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        }
        putchar('}');
    }
    puts("\n]");
}

static void print_encodings(const json_t *encodings)
{
    SCOPED(table_free) Table *table = table_new("llrrrrll");
    table_add_texts(table, "EVENT", "PMU", "TYPE", "CONFIG", "CONFIG1", "CONFIG2", "CPUS", "SCALE");
    size_t i;
    const json_t *encoding;
    json_array_foreach (encodings, i, encoding) {
        table_add(table, "%s", json_get_string(encoding, "event"));
        table_add(table, "%s", json_get_string(encoding, "pmu"));
        table_add(table, "%lld", json_get_integer(encoding, "type"));
        for (size_t word = 0; word < LENGTH_OF(config_words); word++)
            table_add(table, "%#llx", (unsigned long long)json_get_integer(encoding, config_words[word]));

        const json_t *numbers = json_object_get(encoding, "cpus");
        CpuSet cpus = {0};
        for (size_t cpu = 0; cpu < json_array_size(numbers); cpu++)
            cpuset_add(&cpus, (size_t)json_integer_value(json_array_get(numbers, cpu)) % CPUSET_SIZE);
        SCOPED(free) char *list = cpuset_format(&cpus);
        table_add(table, "%s", list);
        const char *unit = json_get_string(encoding, "unit");
        table_add(table, "%g%s%s", json_number_value(json_object_get(encoding, "scale")), *unit ? " " : "", unit);
    }
    table_print(table, stdout);
}

static int encode_events(const Invocation *invocation, const char *list, Error *error)
{
    SCOPED(json_decref) json_t *reply = NULL;
    int r = client_call(invocation->client, "Encode", json_pack("{so}", "events", json_text(list)), &reply, error);
    if (r < 0)
        return r;
    json_t *encodings = json_object_get(reply, "encodings");
    if (invocation->json)
        print_encodings_json(encodings);
    else if (json_array_size(encodings) > 0)
        print_encodings(encodings);

    size_t i, unencoded = 0;
    const json_t *unsupported;
    json_array_foreach (json_object_get(reply, "unsupported"), i, unsupported) {
        log_warning("%s is unsupported: %s", json_get_string(unsupported, "event"),
                    json_get_string(unsupported, "reason"));
        unencoded += !json_get_bool(unsupported, "encoded");
    }
    return unencoded > 0 ? error_set(error, ERROR_UNMEASURABLE, "events with no encoding here: %zu", unencoded) : 0;
}

static int run_events(const Invocation *invocation, Error *error)
{
    const char *list = json_get_string(invocation->options, "encode");
    if (list && invocation->argument_count > 0)
        return error_set(error, ERROR_USAGE, "--encode takes one list of events, with commas between");
    if (list)
        return encode_events(invocation, list, error);
    return list_events(invocation, error);
}

static const Option events_options[] = {
    {"encode", 0, OPTION_TEXT, "EVENTS", "Show what is opened for these events, on each PMU"},
    {0},
};

static const Command command_events = {
    .name = "events",
    .usage = "[PATTERN]",
    .summary = "List the events that this machine knows, and whether each counts here",
    .examples = "pmuctl events hardware\npmuctl events 'sched:*'\npmuctl events --encode cpu/event=0xd1,umask=0x20/u",
    .max_arguments = 1,
    .options = {events_options},
    .private_use = PRIVATE_NO_STORE,
    .run = run_events,
};
REGISTER_COMMAND(command_events);
