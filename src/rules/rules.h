/*
 * A compiled policy, and the one function that decides.
 *
 * DNS, CONNECT, SOCKS5, captured traffic and `exitgate check` all ask rules_decide(). It does no
 * I/O and keeps no state.
 */
#pragma once

#include "config/policy.h"
#include "http/intent.h"
#include "rules/guard.h"
#include "rules/reason.h"

/* What is asked about. */
struct query {
    const struct host *host;
    uint16_t port;                 /* 0 asks about any port, as DNS must */
    const struct address *address; /* what the name resolved to, once that is known */
    bool plain_http;               /* the client is known to speak HTTP without TLS */
    const struct intent *request;  /* NULL asks about the connection */
    bool relayed;                  /* another host was asked to make the request */
    unsigned record_type;          /* SERVES_TXT or SERVES_SRV, if DNS asks for one of those */
};

struct decision {
    enum reason reason;
    const struct rule *rule;    /* that decided, or NULL for the default */
    const struct rule *closest; /* that allows the host, where something else is refused */
    finding_set findings;       /* besides those that the reason raises */
    const struct quota *quota;  /* of the rules that allow it, or NULL */
    bool inspect;               /* the gateway must read the HTTP inside */
    bool raw;                   /* any protocol may pass, and the server may speak first */

    /* Of a request. These may point into it. */
    bool awaits_body; /* ask again after intent_read_body(); until then, it is refused */
    const char *why;
    struct slice culprit;
    const char *evidence; /* for the findings */
    bool writing_get;     /* whatever is done about that */
};

struct rules;

/* Takes over `policy`, also when it fails and returns NULL. */
struct rules *rules_compile(struct policy *policy, struct error *error);
void rules_free(struct rules *rules);
const struct policy *rules_policy(const struct rules *rules);

/* What the policy's author should hear, though it loads. */
const text_list *rules_warnings(const struct rules *rules);

struct decision rules_decide(const struct rules *rules, const struct guard *guard,
                             const struct query *query);

/* The addresses that a name has without a look-up, or NULL. */
const address_list *rules_fixed_addresses(const struct rules *rules, const struct host *host);

static inline bool host_is_gateway(const struct host *host)
{
    return strcmp(host->text, GATEWAY_OWN_NAME) == 0;
}

static inline bool decision_allows(const struct decision *decision)
{
    return decision->reason == REASON_ALLOWED;
}

static inline const char *decision_rule_label(const struct decision *decision)
{
    return decision->rule ? decision->rule->label : "default";
}
