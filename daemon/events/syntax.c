#include "events/syntax.h"

#include <ctype.h>

#include "lib/text.h"

/* p, P, S, W and b tune perf's own sampling and grouping. They change no count, so they are let through. */
#define MODIFIER_LETTERS "ukhGHIpPSWb"
#define BREAKPOINT_PREFIX "mem:"

bool is_plain_word(const char *text)
{
    if (!*text || *text == '.')
        return false;
    for (; *text; text++)
        if (!isalnum((unsigned char)*text) && !strchr("_.-", *text))
            return false;
    return true;
}

bool parse_unsigned(const char *text, int base, uint64_t *ret)
{
    if (!isxdigit((unsigned char)*text))
        return false;
    char *end;
    errno = 0;
    if (base == 0)
        base = strncasecmp(text, "0x", 2) == 0 ? 16 : 10;
    *ret = strtoull(text, &end, base);
    return errno == 0 && !*end;
}

char *lower_case(const char *text)
{
    char *lower = xstrdup(text);
    for (char *letter = lower; *letter; letter++)
        *letter = tolower((unsigned char)*letter);
    return lower;
}

static char *trimmed(const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    return xstrndup(start, end - start);
}

/* The first of the stops that is outside single quotes, or the end. */
static const char *find_unquoted(const char *text, const char *stops)
{
    for (bool quoted = false; *text && (quoted || !strchr(stops, *text)); text++)
        quoted ^= *text == '\'';
    return text;
}

void terms_set(Terms *terms, const char *name, const char *value)
{
    ARRAY_FOREACH (term, *terms)
        if (text_equal(term->name, name)) {
            free(EXCHANGE(term->value, xstrdup(value)));
            return;
        }
    ARRAY_PUSH(*terms, (Term){xstrdup(name), xstrdup(value)});
}

static char *unquoted(const char *start, const char *end)
{
    SCOPED(free) char *text = trimmed(start, end);
    size_t length = strlen(text);
    return length >= 2 && text[0] == '\'' && text[length - 1] == '\'' ? xstrndup(text + 1, length - 2) : STEAL(text);
}

int terms_parse(const char *text, Terms *terms, Error *error)
{
    while (*text) {
        const char *end = find_unquoted(text, ","), *equals = memchr(text, '=', end - text);
        SCOPED(free) char *name = trimmed(text, equals ?: end);
        SCOPED(free) char *value = equals ? unquoted(equals + 1, end) : NULL;
        if (!is_plain_word(name))
            return error_set(error, ERROR_USAGE, "'%s' cannot be the name of a term", name);
        if (value && !*value)
            return error_set(error, ERROR_USAGE, "the term '%s' has no value after its '='", name);
        terms_set(terms, name, value);
        text = *end ? end + 1 : end;
    }
    return 0;
}

static int add_modifiers(EventSpec *spec, const char *letters, Error *error)
{
    for (; *letters; letters++) {
        if (*letters == ':' || strchr(spec->modifiers, *letters))
            continue;
        if (!strchr(MODIFIER_LETTERS, *letters))
            return error_set(error, ERROR_USAGE, "'%.100s' is not a modifier; use u (user), k (kernel), h, G, H or I",
                             letters);
        spec->modifiers[strlen(spec->modifiers)] = *letters;
    }
    return 0;
}

/* The terms period and freq say how often perf would sample, and are dropped. */
static int parse_pmu_form(EventSpec *spec, const char *slash, Error *error)
{
    const char *closing = find_unquoted(slash + 1, "/");
    if (slash == spec->text || !*closing)
        return error_set(error, ERROR_USAGE, "it needs a PMU and two slashes, as in msr/tsc/");
    spec->pmu = xstrndup(spec->text, slash - spec->text);
    SCOPED(free) char *inside = xstrndup(slash + 1, closing - slash - 1);
    SCOPED(terms_done) Terms terms = {0};
    int r = terms_parse(inside, &terms, error);
    if (r < 0)
        return r;
    ARRAY_FOREACH (term, terms) {
        if (term->value && text_equal(term->name, "name"))
            spec->label = STEAL(term->value);
        else if (term->value && text_equal(term->name, "cpu"))
            spec->cpus = STEAL(term->value);
        else if (!text_equal(term->name, "period") && !text_equal(term->name, "freq"))
            terms_set(&spec->terms, term->name, term->value);
    }
    return add_modifiers(spec, closing + 1, error);
}

/* libpfm4 has unit masks that look like modifiers, such as L2_LINES_IN:S. */
static bool is_modifier(const char *event, const char *letters)
{
    if (!*letters || letters[strspn(letters, MODIFIER_LETTERS)])
        return false;
    return strpbrk(letters, "ukhp") || strchr(event, '.') || !isupper((unsigned char)*event);
}

static void parse_bare_form(EventSpec *spec)
{
    spec->event = xstrdup(spec->text);
    for (;;) {
        char *colon = strrchr(spec->event, ':');
        if (!colon || !is_modifier(spec->event, colon + 1))
            return;
        add_modifiers(spec, colon + 1, NULL);
        *colon = '\0';
    }
}

int event_spec_parse(const char *text, EventSpec *ret, Error *error)
{
    if (strlen(text) > EVENT_MAX_LENGTH)
        return error_set(error, ERROR_LIMIT, "the event '%.40s...' is longer than %d bytes", text, EVENT_MAX_LENGTH);
    SCOPED(free) char *printable = text_printable(text);
    if (!text_equal(printable, text))
        return error_set(error, ERROR_USAGE, "the event '%s' has a control character in it", printable);

    SCOPED(event_spec_done) EventSpec spec = {.text = xstrdup(text)};
    const char *slash = text_after(text, BREAKPOINT_PREFIX) ? NULL : strchr(spec.text, '/');
    if (!slash)
        parse_bare_form(&spec);
    else if (parse_pmu_form(&spec, slash, error) < 0) {
        error_prefix(error, "cannot read the event '%s': ", text);
        return ERROR_USAGE;
    }
    *ret = EXCHANGE(spec, (EventSpec){0});
    return 0;
}

/* Commas between an event's slashes part its terms, not events. */
static const char *find_event_end(const char *text)
{
    text += strspn(text, " \t\n");
    const char *end = find_unquoted(text, text_after(text, BREAKPOINT_PREFIX) ? ",{}" : ",{}/");
    return *end == '/' ? find_unquoted(find_unquoted(end + 1, "/"), ",{}") : end;
}

static int too_many(Error *error)
{
    return error_set(error, ERROR_LIMIT, "the list names more than the %d events that a session may have",
                     EVENT_MAX_COUNT);
}

static int add_event(const char *text, const char *modifiers, unsigned group, EventSpecs *specs, Error *error)
{
    if (!*text)
        return error_set(error, ERROR_USAGE, "an event's name is missing from the list");
    if (specs->count >= EVENT_MAX_COUNT)
        return too_many(error);
    bool after_slash = *modifiers == ':' && text[strlen(text) - 1] == '/';
    SCOPED(free) char *whole = xasprintf("%s%s", text, modifiers + after_slash);
    EventSpec spec;
    int r = event_spec_parse(whole, &spec, error);
    if (r < 0)
        return r;
    spec.group = group;
    ARRAY_PUSH(*specs, spec);
    return 0;
}

/* Starts at the opening brace, and leaves the cursor after the group's modifiers. */
static int parse_group(const char **cursor, EventSpecs *specs, Error *error)
{
    SCOPED(strings_done) Strings members = {0};
    const char *end = *cursor;
    do {
        if (members.count == EVENT_MAX_COUNT)
            return too_many(error);
        const char *start = end + 1;
        end = find_event_end(start);
        ARRAY_PUSH(members, trimmed(start, end));
    } while (*end == ',');
    if (*end != '}')
        return error_set(error, ERROR_USAGE, "the group '%.200s' %s", *cursor,
                         *end ? "has another inside it" : "lacks its closing brace");

    *cursor = strchrnul(end, ',');
    SCOPED(free) char *modifiers = trimmed(end + 1, *cursor);
    if (*modifiers && *modifiers != ':')
        return error_set(error, ERROR_USAGE, "'%.200s' follows a group, where only modifiers such as :u may",
                         modifiers);
    int r = add_modifiers(&(EventSpec){0}, modifiers, error);
    unsigned group = specs->count + 1;
    for (size_t i = 0; r >= 0 && i < members.count; i++)
        r = add_event(members.items[i], modifiers, group, specs, error);
    return r;
}

static int parse_single(const char **cursor, EventSpecs *specs, Error *error)
{
    const char *start = *cursor;
    *cursor = find_event_end(start);
    if (**cursor && **cursor != ',')
        return error_set(error, ERROR_USAGE, "'%.200s' has a stray brace; write a group as {cycles,instructions}",
                         start);
    SCOPED(free) char *text = trimmed(start, *cursor);
    return add_event(text, "", /* group */ 0, specs, error);
}

int event_list_parse(const char *list, EventSpecs *specs, Error *error)
{
    for (;; list++) {
        list += strspn(list, " \t\n");
        int r = *list == '{' ? parse_group(&list, specs, error) : parse_single(&list, specs, error);
        if (r < 0)
            return r;
        if (!*list)
            return 0;
    }
}

void modifiers_apply(const char *modifiers, struct perf_event_attr *attr)
{
    if (strpbrk(modifiers, "ukh")) {
        attr->exclude_user = !strchr(modifiers, 'u');
        attr->exclude_kernel = !strchr(modifiers, 'k');
        attr->exclude_hv = !strchr(modifiers, 'h');
    }
    if (strpbrk(modifiers, "GH")) {
        attr->exclude_guest = !strchr(modifiers, 'G');
        attr->exclude_host = !strchr(modifiers, 'H');
    }
    if (strchr(modifiers, 'I'))
        attr->exclude_idle = true;
}

void terms_done(Terms *terms)
{
    ARRAY_FOREACH (term, *terms) {
        free(term->name);
        free(term->value);
    }
    free(terms->items);
}

void event_spec_done(EventSpec *spec)
{
    free(spec->text);
    free(spec->pmu);
    free(spec->event);
    free(spec->label);
    free(spec->cpus);
    terms_done(&spec->terms);
}

void event_specs_done(EventSpecs *specs)
{
    ARRAY_FOREACH (spec, *specs)
        event_spec_done(spec);
    free(specs->items);
}
