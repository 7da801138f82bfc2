/* One file of a policy while it is being read. Private to config/. */
#pragma once

#include "config/policy.h"

struct policy_file {
    struct policy *policy;
    struct policy_load *load;
    const char *label;
    bool is_preset;
    const char *real_path;
    uint64_t bit;      /* this file, in a set of files */
    uint64_t extended; /* every file that it extends, however indirectly */
    bool finished;
};

/* Mixes a file or a flag into the policy's digest. */
void policy_digest_add(struct policy *policy, struct slice text);

/* Their target is a struct policy_file. */
node_reader policy_read_allow, policy_read_deny, policy_read_secrets;

/* Adds the rules of the preset called `name`, once. */
MUST_CHECK bool policy_add_preset(struct policy *policy, const char *name,
                                  const struct place *named_at, struct error *error);

/* Reads the keys of a secret that say how it is used: in, inject, mask and so on. */
MUST_CHECK bool policy_read_secret_use(struct arena *arena, const struct node *entry,
                                       struct secret_config *secret, struct error *error);
