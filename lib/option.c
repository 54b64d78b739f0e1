#include "lib/option.h"

#include <ctype.h>

#include "lib/duration.h"
#include "lib/nearest.h"
#include "lib/number.h"

static int parse_flag(const char *text, Error *error)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1", NULL};
    SCOPED(free) char *lower = xstrdup(text);
    for (char *c = lower; *c; c++)
        *c = tolower((unsigned char)*c);
    int index = nearest_choose(lower, words, "answer", error);
    return index < 0 ? index : index % 2;
}

int option_store(json_t *values, const Option *option, const char *text, Error *error)
{
    int64_t number = 0;
    int r = 0;
    switch (option->type) {
    case OPTION_FLAG:
        r = text ? parse_flag(text, error) : 1;
        if (r < 0)
            return r;
        return json_object_set_new(values, option->name, json_boolean(r));
    case OPTION_TEXT:
        return json_object_set_new(values, option->name, json_text(text));
    case OPTION_TEXTS:
        if (!json_object_get(values, option->name))
            json_object_set_new(values, option->name, json_array());
        return json_array_append_new(json_object_get(values, option->name), json_text(text));
    case OPTION_NUMBER:
        r = number_parse(text, 1, INT32_MAX, &number, error);
        break;
    case OPTION_DURATION:
        r = duration_parse(text, &number, error);
        break;
    case OPTION_LONG_DURATION:
        r = duration_parse_long(text, &number, error);
        break;
    case OPTION_SIZE:
        r = size_parse(text, &number, error);
        break;
    }
    if (r < 0)
        return r;
    return json_object_set_new(values, option->name, json_integer(number));
}
