/*
 * What the supervisor and its worker both know: the settings, and each sandbox's compiled policy.
 *
 * It is complete before the worker is forked, and holds nothing secret until after that.
 */
#pragma once

#include "broker/credential.h"
#include "config/gateway_file.h"
#include "jail/environment.h"
#include "rules/rules.h"

struct sandbox {
    const struct sandbox_config *config;
    struct rules *rules;
    credential_list credentials; /* one for each of the policy's secrets, filled in later */
    int64_t restarted_at;        /* in the worker: see struct view */
    bool quarantined;            /* in the supervisor */
};

struct gateway {
    struct arena arena;
    struct gateway_config *config;
    struct guard guard;
    struct buffer roots; /* PEM */
    VECTOR(struct sandbox) sandboxes;
};

/* Reads the gateway file, or takes the defaults if `path` is NULL. Free it even after a failure. */
MUST_CHECK bool gateway_open(struct gateway *gateway, const char *path, struct error *error);
void gateway_free(struct gateway *gateway);

/* Takes over `policy`, and borrows `config`. */
MUST_CHECK bool gateway_add_sandbox(struct gateway *gateway, const struct sandbox_config *config,
                                    struct policy *policy, struct error *error);

void sandbox_export_masks(const struct sandbox *sandbox, struct environment *environment);

/* Says on stderr what the policies' authors should hear. */
void gateway_say_warnings(const struct gateway *gateway);

/* Tells the guard where the gateway file has the gateway listen. */
void gateway_guard_listeners(struct gateway *gateway);
