/* The operators' socket: HTTP and JSON, one request a connection. docs/serve.md lists the routes.
 */
#pragma once

#include "gateway/supervisor.h"
#include "io/listener.h"

/* Zeroed is closed. */
struct control {
    struct supervisor *supervisor;
    const char *path; /* if it is listening */
    struct listener listener;
    TAILQ_HEAD(, caller) callers;
};

MUST_CHECK bool control_open(struct control *control, struct supervisor *supervisor,
                             struct error *error);
void control_close(struct control *control);

/* For the supervisor's `on_quarantine`. It keeps the new state, and answers whoever asked for it.
 */
void control_note_quarantine(struct control *control, uint32_t sandbox, const char *cause);
