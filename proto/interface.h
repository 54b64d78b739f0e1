/* Checks calls and replies against the .varlink files, so that what follows can rely on their types. */
#pragma once

#include "proto/varlink.h"

/* The text that declares this interface, or NULL. */
const char *interface_description(const char *name);

/* Returns the path of a parameter that is unknown, missing or of the wrong type, such as "spec.events[0]", or NULL if
 * there is none. `method` has its interface. An enum takes any word, so that the method can name the nearest. */
char *interface_find_invalid_parameter(const char *method, const json_t *parameters);

/* Waits for a reply to this method, and gives its parameters. Returns 1 if more replies follow, -ECONNRESET if the
 * connection has ended, and for an error reply its code. Members and words of enums that a later release has added
 * pass. */
int interface_receive(VarlinkReader *reader, const char *method, json_t **ret, Error *error);

/* The error for any reply that makes no sense. The format says what is wrong with it. */
#define interface_malformed(error, format, ...)                                                                        \
    error_set(error, -EBADMSG,                                                                                         \
              "cannot read pmud's answer: " format "; is it of another release, or its store damaged?", ##__VA_ARGS__)
