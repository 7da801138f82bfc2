/* Finds the rules that match a host, in a time that does not grow with the policy. Private to
 * rules/. */
#pragma once

#include "config/policy.h"

typedef VECTOR(const struct rule *) rule_list;

struct rules {
    struct policy *policy;
    struct arena arena;
    struct table by_name; /* a rule_list for each plain name */
    struct table by_tail; /* a rule_list of the wildcards that end in each literal tail */
    rule_list by_address; /* ranges and localhost */
    struct table pins;
};

void index_add(struct rules *rules, const struct rule *rule);

/* Adds to `matches` every rule whose pattern covers the host, on any port. */
void index_find(const struct rules *rules, const struct host *host, struct arena *arena,
                rule_list *matches);
