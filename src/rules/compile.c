/* Indexes a policy, and refuses one that could not mean what it says. */
#include <stdlib.h>

#include "rules/index.h"
#include "rules/rules.h"

static bool never_opened(const struct place *place, const char *what, struct error *error)
{
    return FAIL_AT(error, place, "%s is link-local or cloud metadata, which nothing can open",
                   what);
}

static bool check_rule(const struct rule *rule, struct error *error)
{
    const struct pattern *pattern = &rule->pattern;
    if (rule->deny)
        return true;
    if (pattern->kind == PATTERN_RANGE ? guard_forbids_range(&pattern->range)
                                       : guard_is_metadata_name(pattern->name))
        return never_opened(&rule->place, pattern->name, error);
    VECTOR_EACH (range, &rule->private)
        if (guard_forbids_range(range))
            return never_opened(&rule->place, address_format(&range->first).text, error);
    return true;
}

static bool check_pin(const struct pin *pin, struct error *error)
{
    VECTOR_EACH (address, &pin->addresses) {
        struct range range = range_of(address);
        if (guard_forbids_range(&range))
            return never_opened(&pin->place, address_format(address).text, error);
    }
    return true;
}

/* Tries the lowest port that both sets hold, and the highest. */
static bool allows_some_of(const struct rules *rules, const struct pattern *secret_host,
                           const struct pattern *rule_host)
{
    static const struct guard NO_GUARD;
    struct host host = pattern_example(rule_host);
    if (!pattern_matches(secret_host, &host))
        host = pattern_example(secret_host);
    const uint16_t ports[] = {secret_host->ports.low, secret_host->ports.high, rule_host->ports.low,
                              rule_host->ports.high};
    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        struct query query = {.host = &host, .port = ports[i]};
        if (ports_contain(secret_host->ports, ports[i]) &&
            rules_decide(rules, &NO_GUARD, &query).reason == REASON_ALLOWED)
            return true;
    }
    return false;
}

static bool check_secret_host(const struct rules *rules, const struct secret_config *secret,
                              const struct pattern *host, struct error *error)
{
    if (allows_some_of(rules, host, host))
        return true;
    VECTOR_EACH (rule, &rules->policy->rules)
        if (!rule->deny && allows_some_of(rules, host, &rule->pattern))
            return true;
    if (!secret->place.line)
        return FAIL_AT(error, &secret->place, "it names a host that the policy refuses");
    return FAIL_AT(error, &secret->place,
                   "%s names %s:%u, which is not allowed; a secret grants no access, so allow the "
                   "host too",
                   secret->name, host->name, host->ports.low);
}

static bool build(struct rules *rules, struct error *error)
{
    VECTOR_EACH (rule, &rules->policy->rules) {
        if (!check_rule(rule, error))
            return false;
        index_add(rules, rule);
    }
    VECTOR_EACH (pin, &rules->policy->pins) {
        if (!check_pin(pin, error))
            return false;
        table_put(&rules->pins, slice_of(pin->name), &pin->addresses);
    }
    VECTOR_EACH (secret, &rules->policy->secrets)
        VECTOR_EACH (host, &secret->hosts)
            if (!check_secret_host(rules, secret, host, error))
                return false;
    return true;
}

struct rules *rules_compile(struct policy *policy, struct error *error)
{
    struct rules *rules = NEW(struct rules);
    rules->policy = policy;
    if (build(rules, error))
        return rules;
    rules_free(rules);
    return NULL;
}

void rules_free(struct rules *rules)
{
    if (!rules)
        return;
    table_free(&rules->by_name, NULL);
    table_free(&rules->by_tail, NULL);
    table_free(&rules->pins, NULL);
    arena_free(&rules->arena);
    policy_free(rules->policy);
    free(rules);
}

const struct policy *rules_policy(const struct rules *rules)
{
    return rules->policy;
}
