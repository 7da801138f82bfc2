/* The network as one sandbox may see it: its rules, its answers, and what it has been told. */
#pragma once

#include "audit/audit.h"
#include "dns/cache.h"
#include "dns/issued.h"

struct view {
    const struct rules *rules; /* NULL for senders that are no sandbox */
    const struct guard *guard;
    const struct parent_config *parent;
    struct audit_source audit;
    struct dns_cache cache;
    struct dns_issued issued;
};

/* It borrows all its arguments. */
void view_init(struct view *view, const struct rules *rules, const struct guard *guard,
               const struct parent_config *parent, struct audit_source audit,
               struct dns_resolver *resolver);
void view_free(struct view *view);

/* rules_decide(), for this sandbox. */
struct decision view_decide(const struct view *view, const struct query *query);

/* Whether the sandbox had this address for this name from the gateway, or from its policy. */
bool view_confirms(struct view *view, const struct host *name, const struct address *address);

/*
 * What a connection to an address is for, when it carries no name: the name most recently issued
 * for it that is allowed on the port, or else the address itself.
 */
struct host view_name_address(const struct view *view, const struct address *address,
                              uint16_t port);
