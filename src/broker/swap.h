/* Puts real credentials in place of their masks, in a request that is about to leave. */
#pragma once

#include "broker/secret.h"
#include "config/policy.h"
#include "http/message.h"

/* One of a sandbox's secrets, ready for use. */
struct credential {
    const struct secret_config *config;
    const char *mask;
    struct secret *real;
};

typedef VECTOR(struct credential) credential_list;

/*
 * Swaps the masks of the secrets that name this host and port, and adds their names to `used`.
 * The caller sends the request only over TLS that is verified for the host, and calls swap_wipe()
 * before it frees the arena.
 */
void swap_request(struct arena *arena, const credential_list *credentials, const struct host *host,
                  uint16_t port, struct http_message *request, text_list *used);
void swap_wipe(struct http_message *request);
