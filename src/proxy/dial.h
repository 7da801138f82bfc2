/*
 * The only way to an origin: resolve the allowed name, put every answer before the guard, and race
 * the addresses that pass (RFC 8305). No address that a sandbox chose for a name is ever dialed.
 */
#pragma once

#include "dns/view.h"
#include "io/stream.h"

struct dial_result {
    enum reason reason;      /* REASON_ALLOWED, a refusal of the address, or a failure */
    const struct rule *rule; /* that refused the address */
    const char *detail;
    bool has_address;
    struct address address;
    struct stream *stream; /* for the callback to take over with stream_hand_over() */
};

struct dial_request {
    const struct host *host;
    uint16_t port;
    const struct address *preferred; /* tried first if it is among the answers; may be NULL */
    bool check_only;                 /* stop once some address has passed the guard */
    void (*callback)(void *context, const struct dial_result *result);
    void *context;
};

struct dial;

/* The callback runs once, and never before this returns. The handle is valid until then. */
struct dial *dial_start(struct view *view, const struct dial_request *request);
void dial_cancel(struct dial *dial);
