#include "dns/view.h"

/* Of one address's names, how many are tried. A wildcard rule lets a sandbox make thousands. */
enum { GUESS_LIMIT = 64 };

void view_init(struct view *view, const struct rules *rules, const struct guard *guard,
               const struct parent_config *parent, struct audit_source audit,
               struct dns_resolver *resolver)
{
    *view = (struct view){.rules = rules, .guard = guard, .parent = parent, .audit = audit};
    dns_cache_init(&view->cache, resolver);
    dns_issued_init(&view->issued);
    if (!rules)
        return;
    /* A sandbox knows these without asking, from its own hosts file. */
    VECTOR_EACH (pin, &rules_policy(rules)->pins)
        VECTOR_EACH (address, &pin->addresses)
            dns_issued_add(&view->issued, pin->name, address);
}

void view_free(struct view *view)
{
    dns_cache_free(&view->cache);
    dns_issued_free(&view->issued);
}

struct decision view_decide(const struct view *view, const struct query *query)
{
    if (!view->rules)
        return (struct decision){.reason = REASON_UNKNOWN_SENDER};
    return rules_decide(view->rules, view->guard, query);
}

bool view_confirms(struct view *view, const struct host *name, const struct address *address)
{
    const address_list *fixed = view->rules ? rules_fixed_addresses(view->rules, name) : NULL;
    return (fixed && address_listed(fixed, address)) ||
           dns_issued_confirm(&view->issued, name->text, address);
}

static bool allows(const struct view *view, const struct host *host, uint16_t port)
{
    return view_decide(view, &(struct query){.host = host, .port = port}).reason == REASON_ALLOWED;
}

static struct host host_named(const char *name)
{
    struct host host = {0};
    memcpy(host.text, name, strnlen(name, HOST_NAME_LIMIT));
    return host;
}

struct host view_name_address(const struct view *view, const struct address *address, uint16_t port)
{
    struct host itself = host_of_address(address);
    /* By that name, the dialer tries both families: the client has already chosen one. */
    struct host localhost = host_named("localhost");
    if (address_is_loopback(address) && allows(view, &itself, port) &&
        allows(view, &localhost, port))
        return localhost;

    const struct dns_pair *newest = dns_issued_newest(&view->issued, address);
    const struct dns_pair *pair = newest;
    for (int tried = 0; pair && tried < GUESS_LIMIT; tried++, pair = dns_pair_older(pair)) {
        struct host name = host_named(dns_pair_name(pair));
        if (allows(view, &name, port))
            return name;
    }
    /* It will be refused either way, and a name makes the better explanation. */
    return newest && !allows(view, &itself, port) ? host_named(dns_pair_name(newest)) : itself;
}
