#include "rules/explain.h"

/* The shortest pattern that covers the query. One about any port gets the closest rule's ports. */
static void add_pattern(struct buffer *out, const struct query *query,
                        const struct decision *decision)
{
    struct ports ports = {query->port, query->port};
    if (!query->port)
        ports = decision->closest ? decision->closest->pattern.ports : PORTS_WEB;
    else if (ports_contain(PORTS_WEB, query->port) && !host_names_loopback(query->host))
        ports = PORTS_WEB;

    bool quoted = strchr(query->host->text, ':') != NULL;
    buffer_add_text(out, quoted ? "\"" : "");
    host_format(out, query->host, 0);
    ports_format(out, ports);
    buffer_add_text(out, quoted ? "\"" : "");
}

static void add_allow_line(struct buffer *out, const struct query *query,
                           const struct decision *decision, const char *more_keys)
{
    buffer_add_text(out, more_keys ? "allow: [{host: " : "allow: [");
    add_pattern(out, query, decision);
    if (more_keys)
        buffer_printf(out, ", %s}", more_keys);
    buffer_add_byte(out, ']');
}

void explain_remedy(struct buffer *out, const struct query *query, const struct decision *decision)
{
    SCOPED_ARENA arena = {0};
    if (!query->host)
        return;
    bool resolved = query->address && !query->host->is_address;
    switch (decision->reason) {
    case REASON_UNLISTED:
    case REASON_UNLISTED_PORT:
        add_allow_line(out, query, decision, NULL);
        break;
    case REASON_PRIVATE_ADDRESS:
        add_allow_line(out, query, decision,
                       resolved ? arena_printf(&arena, "private: [\"%s\"]",
                                               address_format(query->address).text)
                                : NULL);
        break;
    case REASON_WRONG_PROTOCOL:
        if (!decision->inspect)
            add_allow_line(out, query, decision, "protocol: tcp");
        break;
    case REASON_HOSTS_TRICK:
        if (resolved)
            buffer_printf(out, "hosts: {%s: \"%s\"}", query->host->text,
                          address_format(query->address).text);
        break;
    case REASON_DENIED:
        buffer_printf(out, "remove the deny rule at %s", decision_rule_label(decision));
        break;
    default:
        break;
    }
}

void explain_decision(struct buffer *out, const struct query *query,
                      const struct decision *decision, const char *detail)
{
    buffer_add_text(out, reason_refuses(decision->reason) ? "refused " : "could not serve ");
    explain_verdict(out, query, decision, detail);
}

void explain_verdict(struct buffer *out, const struct query *query, const struct decision *decision,
                     const char *detail)
{
    const struct reason_facts *facts = reason_facts(decision->reason);
    bool refused = reason_refuses(decision->reason);
    if (query->host)
        host_format(out, query->host, query->port);
    else
        buffer_add_text(out, "a request");
    if (query->host && query->address && !query->host->is_address)
        buffer_printf(out, " at %s", address_format(query->address).text);

    buffer_printf(out, ": %s", facts->text);
    if (detail)
        buffer_printf(out, ": %s", detail);
    if (refused || decision_allows(decision))
        buffer_printf(out, " (%s, rule %s)", facts->word, decision_rule_label(decision));
    else
        buffer_printf(out, " (%s)", facts->word);

    SCOPED_BUFFER remedy = {0};
    explain_remedy(&remedy, query, decision);
    if (buffer_size(&remedy))
        buffer_printf(out, "; to allow it, %s%s", decision->reason == REASON_DENIED ? "" : "add ",
                      buffer_text(&remedy));
}
