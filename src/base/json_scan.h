/* Finds the strings of a JSON text where they stand, so that one can be changed and nothing else.
 */
#pragma once

#include "base/arena.h"

struct json_string {
    struct slice path;  /* the keys that lead to it, joined by dots; lists do not count */
    struct slice raw;   /* in the text, with its quotes */
    struct slice value; /* decoded */
};

/* The string is valid for the length of the call. */
typedef void json_visitor(void *context, const struct json_string *string);

/* Visits each string that is a value. Returns false if the text turns out not to be JSON. */
bool json_scan(struct slice text, json_visitor *visit, void *context);
