#include "dns/search.h"

static bool is_within(struct slice name, const char *suffix)
{
    return slice_drop_suffix(&name, suffix) && (!name.size || slice_ends_with(name, "."));
}

bool search_is_guess(const struct view *view, const struct host *name,
                     const struct pattern *pattern)
{
    VECTOR_EACH (suffix, &view->parent->search)
        if (is_within(host_name(name), *suffix) &&
            !is_within(pattern_literal_tail(pattern), *suffix))
            return true;
    return false;
}

static bool is_spelled_out(const struct view *view, const struct host *host, uint16_t port)
{
    const struct rule *rule = view_decide(view, &(struct query){.host = host, .port = port}).rule;
    return rule && slice_equal(pattern_literal_tail(&rule->pattern), host_name(host));
}

/*
 * The origin hears the short name, so the sandbox must not be free to choose it: where DNS has a
 * wildcard, example.net.corp.example would front for example.net. Kubernetes has no wildcards.
 */
static bool may_be_shortened(const struct view *view, const struct host *host, uint16_t port)
{
    VECTOR_EACH (suffix, &view->parent->search)
        if (is_within(host_name(host), *suffix) &&
            (slice_starts_with(slice_of(*suffix), "svc.") || is_spelled_out(view, host, port)))
            return true;
    return false;
}

bool search_means(const struct view *view, const struct host *said, const struct host *host,
                  uint16_t port)
{
    if (host_equal(said, host))
        return true;
    struct slice rest = host_name(host);
    return !said->is_address && !host->is_address && slice_drop_prefix(&rest, said->text) &&
           slice_starts_with(rest, ".") && may_be_shortened(view, host, port);
}

struct host search_complete(struct view *view, const struct host *said,
                            const struct address *address, uint16_t port)
{
    if (!view->parent->search.count || view_confirms(view, said, address) == ISSUE_CERTAIN)
        return *said;
    const struct dns_pair *pair = dns_issued_newest(&view->issued, address);
    for (int tried = 0; pair && tried < VIEW_GUESS_LIMIT; tried++, pair = dns_pair_older(pair)) {
        struct host name = host_of_name(dns_pair_name(pair));
        if (search_means(view, said, &name, port))
            return name;
    }
    return *said;
}
