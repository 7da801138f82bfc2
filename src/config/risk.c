#include "config/risk.h"

static const char *const NAMES[RISK_COUNT] = {
    [RISK_SHARED_SUFFIX] = "shared_suffix", [RISK_UPLOAD_HOST] = "upload_host",
    [RISK_RELAY_HOST] = "relay_host",       [RISK_DNS_WILDCARD] = "dns_wildcard",
    [RISK_UNINSPECTED] = "uninspected",     [RISK_BESIDE_DENY] = "beside_deny",
    [RISK_PRIVATE_RANGE] = "private_range", [RISK_SHADOWED] = "shadowed",
    [RISK_VOIDS_LIMITS] = "voids_limits",   [RISK_BROAD_SECRET] = "broad_secret",
    [RISK_NOT_EXCLUSIVE] = "not_exclusive", [RISK_SECRET_IN_BODY] = "secret_in_body",
    [RISK_LEARNING] = "learning",
};

const char *risk_name(enum risk risk)
{
    return NAMES[risk];
}

bool acceptance_read(struct arena *arena, const struct node *map,
                     const struct acceptance **acceptance, struct error *error)
{
    if (map->kind != NODE_MAP)
        return FAIL_AT(error, &map->place,
                       "`accept` gives a reason for each warning, as in {uninspected: It pins its "
                       "certificate.}");
    /* Learning is no rule's doing, so no rule can accept it. */
    struct node_key keys[RISK_COUNT] = {0};
    for (enum risk risk = 0; risk < RISK_LEARNING; risk++)
        keys[risk] = (struct node_key){NAMES[risk], node_read_elsewhere};
    if (!node_read_keys(map, keys, NULL, error))
        return false;

    struct acceptance *read = ARENA_NEW(arena, struct acceptance);
    *acceptance = read;
    for (enum risk risk = 0; risk < RISK_COUNT; risk++) {
        const struct node *reason = node_get(map, NAMES[risk]);
        if (reason && (reason->kind != NODE_TEXT || !strchr(reason->text, ' ')))
            return FAIL_AT(error, &reason->key->place, "say in a sentence why `%s` is accepted",
                           NAMES[risk]);
        read->reasons[risk] = reason ? arena_text(arena, slice_of(reason->text)) : NULL;
    }
    return true;
}
