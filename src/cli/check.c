#include <stdio.h>
#include <stdlib.h>

#include "audit/record.h"
#include "base/encoding.h"
#include "base/json.h"
#include "cli/cli.h"
#include "gateway/interfaces.h"
#include "http/url.h"
#include "rules/explain.h"

struct checker {
    struct gateway gateway;
    struct host resolved; /* --address, if it is one */
    bool json;
};

/* One question, with its answer in `record`. */
struct inquiry {
    struct arena arena;
    struct host host;
    struct http_message request;
    struct record record;
};

static void reject(struct inquiry *inquiry, enum reason reason, const char *problem)
{
    inquiry->record.decision.reason = reason;
    inquiry->record.detail = problem;
}

static void read_authority(struct inquiry *inquiry, struct slice text, uint16_t default_port)
{
    SCOPED_BUFFER ascii = {0};
    struct query *query = &inquiry->record.query;
    const char *problem = host_to_ascii(text, &ascii);
    if (!problem && host_parse(buffer_slice(&ascii), &inquiry->host))
        problem = host_parse_authority(buffer_slice(&ascii), &inquiry->host, &query->port);
    if (problem) {
        reject(inquiry, REASON_BAD_NAME, problem);
        return;
    }
    query->host = &inquiry->host;
    if (!query->port)
        query->port = default_port;
}

/* Leaves `query.host` NULL if the text is refused as it stands. */
static void read_inquiry(struct inquiry *inquiry, struct slice text)
{
    struct slice method = SLICE("GET"), target = text, fragment;
    if (!slice_contains(text, SLICE("://"))) {
        read_authority(inquiry, text, url_default_port(true));
        return;
    }
    struct slice first, rest;
    if (slice_split(text, ' ', &first, &rest) && http_is_token(first)) {
        method = first;
        target = slice_trim(rest);
    }
    slice_split(target, '#', &target, &fragment);
    struct url url = {0};
    const char *problem = url_parse(&inquiry->arena, target, &url);
    if (problem) {
        reject(inquiry, REASON_BAD_REQUEST, problem);
        return;
    }
    inquiry->request = (struct http_message){.method = method, .target = url.target};
    inquiry->record.request = &inquiry->request;
    inquiry->record.query.plain_http = !url.https;
    read_authority(inquiry, url.authority, url_default_port(url.https));
}

/* Like the dialer, it takes any one address that passes. */
static void decide(const struct checker *checker, struct inquiry *inquiry)
{
    const struct rules *rules = checker->gateway.sandboxes.items[0].rules;
    struct record *record = &inquiry->record;
    const address_list given = {(struct address *)&checker->resolved.address,
                                checker->resolved.is_address};
    const address_list *fixed = rules_fixed_addresses(rules, &inquiry->host);
    record->decision = rules_decide(rules, &checker->gateway.guard, &record->query);
    if (!decision_allows(&record->decision) || inquiry->host.is_address)
        return;
    VECTOR_EACH (address, fixed ? fixed : &given) {
        record->query.address = address;
        record->decision = rules_decide(rules, &checker->gateway.guard, &record->query);
        if (decision_allows(&record->decision))
            break;
    }
}

static void list_secrets(const struct checker *checker, struct inquiry *inquiry)
{
    struct record *record = &inquiry->record;
    VECTOR_EACH (secret, &rules_policy(checker->gateway.sandboxes.items[0].rules)->secrets)
        if (!record->query.plain_http &&
            secret_config_names(secret, &inquiry->host, record->query.port))
            *VECTOR_ADD(&inquiry->arena, &record->secrets) = secret_config_shown_name(secret);
}

static void format_for_people(struct buffer *out, const struct record *record)
{
    SCOPED_BUFFER line = {0};
    bool allowed = decision_allows(&record->decision);
    buffer_add_text(&line, allowed ? "allow " : "deny ");
    explain_verdict(&line, &record->query, &record->decision, record->detail);
    if (allowed)
        buffer_add_text(&line, record->decision.inspect ? "; inspected" : "; tunnelled");
    VECTOR_EACH (name, &record->secrets)
        buffer_printf(&line, "%s %s", name == record->secrets.items ? "; may carry" : ",", *name);
    encode_printable(out, buffer_slice(&line));
}

/* Prints the answer, and returns the exit status for it. */
static int answer(const struct checker *checker, struct slice text)
{
    struct inquiry inquiry = {0};
    const struct record *record = &inquiry.record;
    read_inquiry(&inquiry, text);
    if (record->query.host)
        decide(checker, &inquiry);
    bool allowed = decision_allows(&record->decision);
    if (allowed)
        list_secrets(checker, &inquiry);

    SCOPED_BUFFER out = {0};
    if (checker->json) {
        jsonw_open(&out, NULL, '{');
        record_format_decision(&out, record);
        jsonw_bool(&out, "inspect", record->decision.inspect);
        jsonw_close(&out, '}');
    } else {
        format_for_people(&out, record);
    }
    buffer_add_byte(&out, '\n');
    arena_free(&inquiry.arena);
    if (!cli_print(&out) || record->decision.reason == REASON_BAD_REQUEST)
        return EXIT_USAGE;
    return allowed ? EXIT_YES : EXIT_NO;
}

static int answer_lines(const struct checker *checker)
{
    int worst = EXIT_YES;
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, stdin)) >= 0;) {
        struct slice text = slice_trim(slice_make(line, (size_t)size));
        slice_drop_prefix(&text, "\ufeff");
        int status = text.size ? answer(checker, text) : EXIT_YES;
        worst = status > worst ? status : worst;
    }
    free(line);
    return worst;
}

static bool prepare(struct checker *checker, const struct policy_flags *flags, const char *address,
                    struct error *error)
{
    static const struct sandbox_config SANDBOX = {.name = "check"};
    struct gateway *gateway = &checker->gateway;
    if (address &&
        (host_parse(slice_of(address), &checker->resolved) || !checker->resolved.is_address))
        return FAIL(error, "--address takes a plain IP address");
    if (!gateway_open(gateway, flags->config, error))
        return false;
    gateway_guard_listeners(gateway);
    if (!interfaces_read(&gateway->arena, &gateway->guard.own))
        return FAIL(error, "cannot read this machine's addresses: %m");
    struct policy *policy = cli_load_policy(flags, error);
    return policy && gateway_add_sandbox(gateway, &SANDBOX, policy, error);
}

int command_check(char **words)
{
    struct checker checker = {0};
    struct policy_flags flags = {0};
    const char *address = NULL;
    const struct flag table[] = {
        POLICY_FLAGS(&flags),
        {"address", 0, "ADDRESS", "what the name resolves to", .value = &address},
        {"json", 0, NULL, "print one JSON object a query", .set = &checker.json},
        {0},
    };
    const struct syntax syntax = {
        "check [FLAG]... [METHOD] URL | HOST[:PORT] | -",
        "Explains a decision offline, and exits 0 for allow or 1 for deny.\n"
        "With -, it reads one query a line. A host without a port means port 443.",
        "exitgate check -p policy.yaml POST https://api.github.com/graphql",
        table,
    };
    SCOPED_ARENA arena = {0};
    text_list operands = {0};
    struct error error;
    if (!cli_parse(&syntax, words, &arena, &operands, &error))
        return cli_fail(&error, EXIT_USAGE);
    if (!operands.count || operands.count > 2 ||
        (operands.count == 2 && !strstr(operands.items[1], "://"))) {
        say("usage: exitgate %s", syntax.usage);
        return EXIT_USAGE;
    }
    const char *text = operands.count == 2
                           ? arena_printf(&arena, "%s %s", operands.items[0], operands.items[1])
                           : operands.items[0];
    int status = !prepare(&checker, &flags, address, &error) ? cli_fail(&error, EXIT_USAGE)
                 : strcmp(text, "-") == 0                    ? answer_lines(&checker)
                                                             : answer(&checker, slice_of(text));
    gateway_free(&checker.gateway);
    return status;
}
