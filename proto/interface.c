/* A type is held as JSON: a name as a string, a struct as an object, and ?T, []T and [string]T as [prefix, T]. */
#include "proto/interface.h"

#include "lib/embed.h"
#include "lib/text.h"

EMBED_FILE(interface_text, SRCDIR "/proto/io.pmud.varlink");

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_."

static json_t *declared; /* Types, and the replies of methods, by name. */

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
static void read_declarations(void)
{
    declared = json_object();
    const char *text = interface_text;
    take(&text, "interface");
    free(take_name(&text));
    while (take(&text, "type") || take(&text, "method") || take(&text, "error")) {
        SCOPED(free) char *name = take_name(&text);
        do
            json_object_set_new(declared, name, take_type(&text));
        while (take(&text, "->"));
    }
}

static int check(const json_t *value, const json_t *type, Error *error);

static int expect(bool holds, const json_t *value, const char *kind, Error *error)
{
    if (holds)
        return 0;
    return value ? error_set(error, -EBADMSG, " is not %s", kind) : error_set(error, -EBADMSG, " is missing");
}

static int check_named(const json_t *value, const char *name, Error *error)
{
    if (text_equal(name, "int"))
        return expect(json_is_integer(value), value, "an integer", error);
    if (text_equal(name, "string"))
        return expect(json_is_string(value), value, "a string", error);
    if (text_equal(name, "float"))
        return expect(json_is_number(value), value, "a number", error);
    if (text_equal(name, "bool"))
        return expect(json_is_boolean(value), value, "true or false", error);
    return text_equal(name, "object") ? 0 : check(value, json_object_get(declared, name), error);
}

static int check_items(const json_t *array, const json_t *type, Error *error)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (check(json_array_get(array, i), type, error) < 0)
            return error_prefix(error, "[%zu]", i);
    return expect(json_is_array(array), array, "an array", error);
}

/* Of a struct, or with `members` NULL of a map whose values all have one type. */
static int check_members(const json_t *object, const json_t *members, const json_t *type, Error *error)
{
    if (!json_is_object(object))
        return expect(false, object, "an object", error);
    const char *name;
    json_t *entry;
    json_object_foreach ((json_t *)(members ?: object), name, entry)
        if (check(members ? json_object_get(object, name) : entry, members ? entry : type, error) < 0)
            return error_prefix(error, ".%s", name);
    return 0;
}

/* The error is the path to the value, and what is wrong with it. */
static int check(const json_t *value, const json_t *type, Error *error)
{
    if (json_is_string(type))
        return check_named(value, json_string_value(type), error);
    if (json_is_object(type))
        return check_members(value, type, NULL, error);
    const char *prefix = json_string_value(json_array_get(type, 0));
    const json_t *inner = json_array_get(type, 1);
    if (!prefix)
        return error_set(error, -EBADMSG, " has no type in the interface");
    if (text_equal(prefix, "?"))
        return !value || json_is_null(value) ? 0 : check(value, inner, error);
    return text_equal(prefix, "[]") ? check_items(value, inner, error) : check_members(value, NULL, inner, error);
}

static int check_reply(const char *method, const json_t *parameters, Error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_declarations);
    Error cause;
    return check_named(parameters, method, &cause) < 0 ? interface_malformed(error, "%s%s", method, cause.message) : 0;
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
