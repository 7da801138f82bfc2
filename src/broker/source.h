/* Fetches a secret's real value. Only the supervisor does this. */
#pragma once

#include "broker/secret.h"
#include "config/policy.h"

/* Returns NULL on failure. The error names the secret and the cause, never the value. */
struct secret *source_fetch(const struct secret_config *config, struct error *error);
