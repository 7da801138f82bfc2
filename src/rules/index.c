#include "rules/index.h"

#include <libpsl.h>

static rule_list *list_for(struct rules *rules, const struct pattern *pattern)
{
    if (pattern->kind == PATTERN_RANGE || pattern->kind == PATTERN_LOCALHOST)
        return &rules->by_address;
    struct table *table = pattern->kind == PATTERN_NAME ? &rules->by_name : &rules->by_tail;
    struct slice key = pattern_literal_tail(pattern);
    rule_list *list = table_get(table, key);
    if (!list) {
        list = ARENA_NEW(&rules->arena, rule_list);
        table_put(table, key, list);
    }
    return list;
}

void index_add(struct rules *rules, const struct rule *rule)
{
    rule_list *list = list_for(rules, &rule->pattern);
    *VECTOR_ADD(&rules->arena, list) = rule;
}

static void add_matching(const rule_list *candidates, const struct host *host, struct arena *arena,
                         rule_list *matches)
{
    if (!candidates)
        return;
    VECTOR_EACH (rule, candidates)
        if (pattern_matches(&(*rule)->pattern, host))
            *VECTOR_ADD(arena, matches) = *rule;
}

void index_find(const struct rules *rules, const struct host *host, struct arena *arena,
                rule_list *matches)
{
    if (host->is_address || host_names_loopback(host)) {
        add_matching(&rules->by_address, host, arena, matches);
        return;
    }
    struct slice tail = slice_of(host->text);
    add_matching(table_get(&rules->by_name, tail), host, arena, matches);
    for (struct slice label; slice_next(&tail, '.', &label);)
        add_matching(table_get(&rules->by_tail, tail), host, arena, matches);
}

const rule_list *index_neighbours(struct rules *rules, const struct pattern *pattern)
{
    return list_for(rules, pattern);
}

const char *index_domain(const struct host *host)
{
    return host->is_address ? NULL : psl_registrable_domain(psl_builtin(), host->text);
}
