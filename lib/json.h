/* jansson, with scoped cleanup and the conversions that it lacks. */
#pragma once

#include <jansson.h>

#include "lib/error.h"
#include "lib/strings.h"

DEFINE_SCOPED(json_t, json_decref)

/* A string from any bytes, or JSON null for NULL. */
json_t *json_text(const char *text);
/* JSON null unless it is finite. */
json_t *json_finite(double number);
json_t *json_from_strings(const Strings *strings);
/* Appends an array of strings, which may be absent. `what` names it in the error. */
int json_to_strings(const json_t *array, const char *what, Strings *strings, Error *error);

/* Members of an object; NULL, 0 or false where one is absent or of another type. */
const char *json_get_string(const json_t *object, const char *key);
json_int_t json_get_integer(const json_t *object, const char *key);
bool json_get_bool(const json_t *object, const char *key);
json_int_t json_get_integer_or(const json_t *object, const char *key, json_int_t fallback);

/* Skips a byte order mark. The error names the file and the line. */
int json_read_file(const char *path, json_t **ret, Error *error);

/* json_unpack() for JSON that pmud wrote itself, with ERROR_USAGE for a mismatch. */
int json_read(json_t *value, Error *error, const char *format, ...);
