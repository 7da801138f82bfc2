/* The gateway's own HTTP response, when it refuses a request or cannot carry it. */
#pragma once

#include "audit/record.h"

/* Fills `response` for what the record says, and returns its body. */
struct slice refusal_response(struct arena *arena, const struct record *record,
                              struct http_message *response);
