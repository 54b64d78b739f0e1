#include "lib/json.h"

#include "lib/text.h"

json_t *json_text(const char *text)
{
    if (!text)
        return json_null();
    SCOPED(free) char *valid = text_utf8(text);
    return json_string_nocheck(valid);
}

json_t *json_finite(double number)
{
    return json_real(number) ?: json_null();
}

json_t *json_from_strings(const Strings *strings)
{
    json_t *array = json_array();
    ARRAY_FOREACH (item, *strings)
        json_array_append_new(array, json_text(*item));
    return array;
}

int json_to_strings(const json_t *array, const char *what, Strings *strings, Error *error)
{
    if (array && !json_is_null(array) && !json_is_array(array))
        return error_set(error, ERROR_USAGE, "'%s' must be an array of strings", what);
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *text = json_string_value(json_array_get(array, i));
        if (!text)
            return error_set(error, ERROR_USAGE, "'%s' must hold only strings", what);
        strings_add(strings, text);
    }
    return 0;
}

const char *json_get_string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

json_int_t json_get_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool json_get_bool(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

json_int_t json_get_integer_or(const json_t *object, const char *key, json_int_t fallback)
{
    const json_t *member = json_object_get(object, key);
    return json_is_integer(member) ? json_integer_value(member) : fallback;
}

int json_read_file(const char *path, json_t **ret, Error *error)
{
    SCOPED(fclose) FILE *file = fopen(path, "re");
    if (!file)
        return error_set(error, ERROR_USAGE, "cannot read %s: %m", path);
    char start[sizeof(UTF8_MARK)];
    if (!fgets(start, sizeof(start), file) || !text_equal(start, UTF8_MARK))
        fseek(file, 0, SEEK_SET);
    json_error_t problem;
    *ret = json_loadf(file, 0, &problem);
    if (*ret)
        return 0;
    if (json_error_code(&problem) == json_error_invalid_utf8)
        return error_set(error, ERROR_USAGE, "%s:%d: it is not UTF-8; save it as that", path, MAX(problem.line, 1));
    return error_set(error, ERROR_USAGE, "%s:%d: %s", path, MAX(problem.line, 1), problem.text);
}

int json_read(json_t *value, Error *error, const char *format, ...)
{
    json_error_t mismatch;
    va_list arguments;
    va_start(arguments, format);
    int r = json_vunpack_ex(value, &mismatch, 0, format, arguments);
    va_end(arguments);
    return r < 0 ? error_set(error, ERROR_USAGE, "unexpected JSON: %s", mismatch.text) : 0;
}
