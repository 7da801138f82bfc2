/* Asks a running gateway something, on its control socket. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Returns the answer, which is the caller's, or NULL. */
json_t *call_gateway(const char *socket, const char *method, const char *path, struct error *error);
