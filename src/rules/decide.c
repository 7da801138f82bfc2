#include "rules/index.h"
#include "rules/rules.h"

/* One call of rules_decide(). */
struct trial {
    const struct rules *rules;
    const struct guard *guard;
    const struct host *host;
    const struct address *address; /* the host's own, the name's, or NULL */
    struct arena arena;
    rule_list matches; /* on any port */
};

static struct decision decided(enum reason reason, const struct rule *rule)
{
    return (struct decision){.reason = reason, .rule = rule};
}

static bool is_web_port(uint16_t port)
{
    return ports_contain(PORTS_WEB, port);
}

const address_list *rules_fixed_addresses(const struct rules *rules, const struct host *host)
{
    static struct address both[] = {ADDRESS_V4(127, 0, 0, 1), {.bytes = {[15] = 1}}};
    static const address_list LOOPBACK = {both, COUNT_OF(both)};
    return host_names_loopback(host) ? &LOOPBACK : table_get(&rules->pins, slice_of(host->text));
}

/* A range that is denied is also denied to every name that resolves into it. */
static void find_matches(struct trial *trial)
{
    index_find(trial->rules, trial->host, &trial->arena, &trial->matches);
    if (!trial->address || trial->host->is_address)
        return;
    struct host resolved = host_of_address(trial->address);
    VECTOR_EACH (rule, &trial->rules->by_address)
        if ((*rule)->deny && pattern_matches(&(*rule)->pattern, &resolved))
            *VECTOR_ADD(&trial->arena, &trial->matches) = *rule;
}

static const struct rule *find_deny(const struct trial *trial, uint16_t port)
{
    VECTOR_EACH (rule, &trial->matches)
        if ((*rule)->deny && ports_contain((*rule)->pattern.ports, port))
            return *rule;
    return NULL;
}

static bool applies(const struct rule *rule, uint16_t port)
{
    return !rule->deny && ports_contain(rule->pattern.ports, port);
}

static bool is_outranked(const struct trial *trial, const struct rule *rule, uint16_t port)
{
    VECTOR_EACH (match, &trial->matches) {
        const struct rule *other = *match;
        if (!applies(other, port))
            continue;
        if (other->layer != rule->layer ? rule->layer == LAYER_FALLBACK
                                        : pattern_compare(&other->pattern, &rule->pattern) > 0)
            return true;
    }
    return false;
}

/* The most specific allow rules of each layer. They add up. */
static rule_list find_deciders(struct trial *trial, uint16_t port)
{
    rule_list deciders = {0};
    VECTOR_EACH (rule, &trial->matches)
        if (applies(*rule, port) && !is_outranked(trial, *rule, port))
            *VECTOR_ADD(&trial->arena, &deciders) = *rule;
    return deciders;
}

static bool opens(const struct rule *rule, const struct address *address)
{
    const struct pattern *pattern = &rule->pattern;
    if (pattern->kind == PATTERN_LOCALHOST)
        return address_is_loopback(address);
    if (pattern->kind == PATTERN_RANGE)
        return guard_range_is_specific(&pattern->range) && range_contains(&pattern->range, address);
    return range_list_contains(&rule->private, address);
}

static bool is_opened(const struct trial *trial, const rule_list *deciders)
{
    const address_list *pinned = table_get(&trial->rules->pins, slice_of(trial->host->text));
    if (deciders->count && pinned && address_listed(pinned, trial->address))
        return true;
    VECTOR_EACH (rule, deciders)
        if (opens(*rule, trial->address))
            return true;
    return false;
}

static enum reason ask_guard(const struct trial *trial, const rule_list *deciders, uint16_t port)
{
    if (!trial->address)
        return REASON_ALLOWED;
    if (guard_is_listener(trial->guard, trial->address, port))
        return REASON_GATEWAY_ADDRESS;
    if (guard_classify(trial->guard, trial->address) != ADDRESS_PUBLIC &&
        !is_opened(trial, deciders))
        return REASON_PRIVATE_ADDRESS;
    return REASON_ALLOWED;
}

static bool has_secret(const struct trial *trial, uint16_t port)
{
    VECTOR_EACH (secret, &trial->rules->policy->secrets)
        if (secret_config_names(secret, trial->host, port))
            return true;
    return false;
}

/* Says how an allowed connection is carried. */
static struct decision carry(const struct trial *trial, const rule_list *deciders, uint16_t port)
{
    bool asked = false, raw = !is_web_port(port);
    VECTOR_EACH (rule, deciders) {
        asked |= (*rule)->inspect == INSPECT_YES;
        raw |= (*rule)->raw;
    }
    struct decision decision = decided(REASON_ALLOWED, deciders->items[0]);
    decision.inspect =
        asked || has_secret(trial, port) || (trial->rules->policy->inspect_all && !raw);
    decision.raw = raw && !decision.inspect;
    return decision;
}

static bool has_allow(const struct trial *trial)
{
    VECTOR_EACH (rule, &trial->matches)
        if (!(*rule)->deny)
            return true;
    return false;
}

static struct decision decide_port(struct trial *trial, uint16_t port)
{
    const struct rule *deny = find_deny(trial, port);
    if (deny)
        return decided(REASON_DENIED, deny);

    rule_list deciders = find_deciders(trial, port);
    enum reason guarded = ask_guard(trial, &deciders, port);
    if (guarded != REASON_ALLOWED && (deciders.count || trial->host->is_address))
        return (struct decision){guarded, .closest = deciders.count ? deciders.items[0] : NULL};
    if (!deciders.count)
        return decided(has_allow(trial) ? REASON_UNLISTED_PORT : REASON_UNLISTED, NULL);
    return carry(trial, &deciders, port);
}

/* How much a decision says about a host as a whole. */
static int weight(const struct decision *decision)
{
    switch (decision->reason) {
    case REASON_ALLOWED:
        return 3;
    case REASON_UNLISTED:
    case REASON_UNLISTED_PORT:
        return 0;
    case REASON_DENIED:
        return 1;
    default:
        return 2;
    }
}

/* A decision changes only at the edge of some rule's ports, so the edges stand for all ports. */
static struct decision decide_any_port(struct trial *trial)
{
    struct decision best = decide_port(trial, 443);
    VECTOR_EACH (rule, &trial->matches) {
        struct ports ports = (*rule)->pattern.ports;
        const uint16_t edges[] = {ports.low, ports.high, (uint16_t)(ports.high + 1)};
        for (size_t i = 0; i < COUNT_OF(edges) && !decision_allows(&best); i++) {
            struct decision decision = edges[i] ? decide_port(trial, edges[i]) : best;
            if (weight(&decision) > weight(&best))
                best = decision;
        }
    }
    return best;
}

struct decision rules_decide(const struct rules *rules, const struct guard *guard,
                             const struct query *query)
{
    const struct host *host = query->host;
    struct trial trial = {.rules = rules,
                          .guard = guard,
                          .host = host,
                          .address = host->is_address ? &host->address : query->address};
    if (guard_is_metadata_name(host->text) ||
        (trial.address && guard_classify(guard, trial.address) == ADDRESS_FORBIDDEN))
        return decided(REASON_METADATA_ADDRESS, NULL);

    find_matches(&trial);
    struct decision decision =
        query->port ? decide_port(&trial, query->port) : decide_any_port(&trial);
    if (query->plain_http && decision_allows(&decision)) {
        decision.inspect = true;
        decision.raw = false;
    }
    arena_free(&trial.arena);
    return decision;
}
