/* A type is held as JSON: a name as a string, a struct as an object, and ?T, []T and [string]T as [prefix, T]. */
#include "proto/interface.h"

#include "lib/embed.h"
#include "lib/text.h"

EMBED_FILE(pmud_interface, SRCDIR "/proto/io.pmud.varlink");
EMBED_FILE(service_interface, SRCDIR "/proto/org.varlink.service.varlink");

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_."

static json_t *declared; /* Types, and the replies of methods, by name. */
static json_t *calls;    /* The parameters of methods, by the name with its interface. */

const char *interface_description(const char *name)
{
    if (text_equal(name, VARLINK_INTERFACE))
        return pmud_interface;
    return text_equal(name, "org.varlink.service") ? service_interface : NULL;
}

static void skip_space(const char **text)
{
    *text += strspn(*text, " \n");
    while (**text == '#') {
        *text += strcspn(*text, "\n");
        *text += strspn(*text, " \n");
    }
}

static bool take(const char **text, const char *token)
{
    skip_space(text);
    const char *rest = text_after(*text, token);
    *text = rest ?: *text;
    return rest;
}

static char *take_name(const char **text)
{
    skip_space(text);
    const char *start = EXCHANGE(*text, *text + strspn(*text, NAME_CHARACTERS));
    return xstrndup(start, *text - start);
}

static json_t *take_type(const char **text)
{
    static const char *const prefixes[] = {"?", "[]", "[string]"};
    for (size_t i = 0; i < LENGTH_OF(prefixes); i++)
        if (take(text, prefixes[i]))
            return json_pack("[so]", prefixes[i], take_type(text));
    if (!take(text, "(")) {
        SCOPED(free) char *name = take_name(text);
        return json_string(name);
    }
    SCOPED(json_decref) json_t *members = json_object();
    bool is_enum = false;
    for (bool more = !take(text, ")"); more; more = !take(text, ")") && take(text, ",")) {
        SCOPED(free) char *name = take_name(text);
        is_enum = !take(text, ":");
        if (!is_enum)
            json_object_set_new(members, name, take_type(text));
    }
    return is_enum ? json_string("string") : STEAL(members);
}

/* Each declaration is a keyword, a name and a type, and that of a method has a second type. */
static void read_interface(const char *text)
{
    take(&text, "interface");
    SCOPED(free) char *interface = take_name(&text);
    while (take(&text, "type") || take(&text, "method") || take(&text, "error")) {
        SCOPED(free) char *name = take_name(&text), *full_name = xasprintf("%s.%s", interface, name);
        json_t *type = take_type(&text);
        bool is_method = take(&text, "->");
        if (is_method)
            json_object_set_new(calls, full_name, type);
        json_object_set_new(declared, name, is_method ? take_type(&text) : type);
    }
}

static void read_interfaces(void)
{
    declared = json_object();
    calls = json_object();
    read_interface(service_interface);
    read_interface(pmud_interface);
}

static void read_interfaces_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_interfaces);
}

/* One comparison of a value with its type. The functions that take it return whether the two agree. */
typedef struct {
    bool refuses_undeclared;
    /* After a mismatch: where it is, such as ".spec.events[0]", and what is wrong there. */
    char *path;
    const char *problem;
} TypeCheck;

static bool matches(const json_t *value, const json_t *type, TypeCheck *check);

static bool expect(bool holds, const json_t *value, const char *problem, TypeCheck *check)
{
    if (!holds)
        check->problem = value ? problem : "is missing";
    return holds;
}

/* Puts a step, which it takes over, in front of the path. */
static bool mismatch_in(char *step, TypeCheck *check)
{
    char *path = xasprintf("%s%s", step, check->path ?: "");
    free(step);
    free(check->path);
    check->path = path;
    return false;
}

static bool matches_named(const json_t *value, const char *name, TypeCheck *check)
{
    if (text_equal(name, "int"))
        return expect(json_is_integer(value), value, "is not an integer", check);
    if (text_equal(name, "string"))
        return expect(json_is_string(value), value, "is not a string", check);
    if (text_equal(name, "float"))
        return expect(json_is_number(value), value, "is not a number", check);
    if (text_equal(name, "bool"))
        return expect(json_is_boolean(value), value, "is not true or false", check);
    return text_equal(name, "object") || matches(value, json_object_get(declared, name), check);
}

static bool matches_array(const json_t *array, const json_t *type, TypeCheck *check)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!matches(json_array_get(array, i), type, check))
            return mismatch_in(xasprintf("[%zu]", i), check);
    return expect(json_is_array(array), array, "is not an array", check);
}

static bool matches_map(const json_t *map, const json_t *type, TypeCheck *check)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)map, name, value)
        if (!matches(value, type, check))
            return mismatch_in(xasprintf(".%s", name), check);
    return expect(json_is_object(map), map, "is not an object", check);
}

static bool matches_struct(const json_t *object, const json_t *members, TypeCheck *check)
{
    if (!expect(json_is_object(object), object, "is not an object", check))
        return false;
    const char *name;
    json_t *entry;
    /* These come first, since a misspelt name also leaves a member missing. */
    if (check->refuses_undeclared)
        json_object_foreach ((json_t *)object, name, entry)
            if (!expect(json_object_get(members, name), entry, "is not declared", check))
                return mismatch_in(xasprintf(".%s", name), check);
    json_object_foreach ((json_t *)members, name, entry)
        if (!matches(json_object_get(object, name), entry, check))
            return mismatch_in(xasprintf(".%s", name), check);
    return true;
}

static bool matches(const json_t *value, const json_t *type, TypeCheck *check)
{
    if (json_is_string(type))
        return matches_named(value, json_string_value(type), check);
    if (json_is_object(type))
        return matches_struct(value, type, check);
    const char *prefix = json_string_value(json_array_get(type, 0));
    const json_t *inner = json_array_get(type, 1);
    if (!prefix)
        return expect(false, value, "has no type in the interface", check);
    if (text_equal(prefix, "?"))
        return !value || json_is_null(value) || matches(value, inner, check);
    return text_equal(prefix, "[]") ? matches_array(value, inner, check) : matches_map(value, inner, check);
}

char *interface_find_invalid_parameter(const char *method, const json_t *parameters)
{
    read_interfaces_once();
    const json_t *members = json_object_get(calls, method);
    assert(members && json_is_object(parameters));
    TypeCheck check = {.refuses_undeclared = true};
    bool valid = matches_struct(parameters, members, &check);
    SCOPED(free) char *path = check.path;
    return valid ? NULL : xstrdup(text_after(path, "."));
}

static int check_reply(const char *method, const json_t *parameters, Error *error)
{
    read_interfaces_once();
    TypeCheck check = {0};
    bool valid = matches_named(parameters, method, &check);
    SCOPED(free) char *path = check.path;
    return valid ? 0 : interface_malformed(error, "%s%s %s", method, path ?: "", check.problem);
}

int interface_receive(VarlinkReader *reader, const char *method, json_t **ret, Error *error)
{
    SCOPED(json_decref) json_t *reply = NULL;
    Error cause;
    int r = varlink_read(reader, &reply, &cause);
    if (r == 0 || r == -ECONNRESET || r == -EPIPE)
        return error_set(error, -ECONNRESET, "pmud closed the connection before it had answered");
    if (r < 0)
        return interface_malformed(error, "%s", cause.message);

    SCOPED(json_decref) json_t *parameters = json_incref(json_object_get(reply, "parameters")) ?: json_object();
    const char *failure = json_get_string(reply, "error"), *message = json_get_string(parameters, "message");
    if (failure && message && *message)
        return error_set(error, varlink_error_code(failure), "%s", message);
    const char *refused = json_get_string(parameters, "parameter");
    if (text_equal(failure, "org.varlink.service.InvalidParameter") && refused)
        return error_set(error, ERROR_USAGE, "pmud does not accept the parameter '%s' of %s; is it of another release?",
                         refused, method);
    if (failure)
        return error_set(error, -EPROTO, "pmud answered %s; is it of an older release?", failure);
    const json_t *continues = json_object_get(reply, "continues");
    if (json_object_get(reply, "error") || (continues && !json_is_boolean(continues)))
        return interface_malformed(error, "it is not a varlink reply");
    r = check_reply(method, parameters, error);
    if (r < 0)
        return r;
    *ret = STEAL(parameters);
    return json_is_true(continues);
}
