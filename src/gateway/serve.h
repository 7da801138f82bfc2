/* `exitgate serve`: the gateway as a daemon in the foreground. */
#pragma once

#include "gateway/gateway.h"

/*
 * Serves the gateway's sandboxes until SIGTERM or SIGINT. False means that it could not start;
 * `failed` says whether it had to stop by itself later, which it has then explained on stderr.
 */
MUST_CHECK bool serve_gateway(struct gateway *gateway, bool *failed, struct error *error);
