#include <stdio.h>
#include <stdlib.h>

#include "base/encoding.h"
#include "base/json.h"
#include "cli/cli.h"
#include "cli/inquiry.h"
#include "rules/explain.h"
#include "worker/interfaces.h"

struct checker {
    struct gateway gateway;
    const struct rulebook *book;
    struct inquiry_details details;
    bool json;
};

static void format_for_people(struct buffer *out, const struct record *record)
{
    SCOPED_BUFFER line = {0};
    bool allowed = decision_allows(&record->decision);
    buffer_add_text(&line, allowed ? "allow " : "deny ");
    explain_verdict(&line, &record->query, &record->decision, record->detail);
    if (allowed && !record->dns_type)
        buffer_add_text(&line, record->decision.inspect ? "; inspected" : "; tunnelled");
    if (record->decision.asks)
        buffer_add_text(&line, "; an operator would be asked");
    for (enum finding finding = 0; allowed && finding < FINDING_COUNT; finding++)
        if (record_findings(record) & 1U << finding)
            buffer_printf(&line, "; flagged as %s", finding_name(finding));
    VECTOR_EACH (name, &record->secrets)
        buffer_printf(&line, "%s %s", name == record->secrets.items ? "; may carry" : ",", *name);
    encode_printable(out, buffer_slice(&line));
}

/* Prints the answer, and returns the exit status for it. */
static int answer(const struct checker *checker, struct slice text)
{
    struct inquiry inquiry = {0};
    const struct record *record = &inquiry.record;
    inquiry_ask(&inquiry, &checker->gateway, checker->book->rules, text, &checker->details);
    bool allowed = decision_allows(&record->decision);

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

static bool check_details(struct inquiry_details *details, const char *address, struct error *error)
{
    static const char *const TYPES[] = {"A", "AAAA", "TXT", "SRV", NULL};
    if (address &&
        (host_parse(slice_of(address), &details->resolved) || !details->resolved.is_address))
        return FAIL(error, "--address takes a plain IP address");
    if (details->dns_type && !slice_among(slice_of(details->dns_type), TYPES))
        return FAIL(error, "--dns takes A, AAAA, TXT or SRV");
    VECTOR_EACH (ref, &details->refs)
        if (!slice_starts_with(slice_of(*ref), "refs/"))
            return FAIL(error, "--ref takes a whole name, such as refs/heads/main");
    VECTOR_EACH (header, &details->headers) {
        struct slice name, value;
        if (!slice_split(slice_of(*header), ':', &name, &value) || !http_is_token(name))
            return FAIL(error, "--header takes NAME: VALUE");
    }
    return true;
}

static bool prepare(struct checker *checker, const char *config, const struct policy_flags *flags,
                    const char *address, struct error *error)
{
    struct gateway *gateway = &checker->gateway;
    if (!check_details(&checker->details, address, error))
        return false;
    if (!gateway_open(gateway, config, error))
        return false;
    gateway_guard_listeners(gateway, true);
    if (!interfaces_read(&gateway->arena, &gateway->guard.own))
        return FAIL(error, "cannot read this machine's addresses: %m");
    checker->book =
        gateway_shelve(gateway, &gateway->edition, policy_from_flags(flags, error), error);
    if (checker->book)
        gateway_say_warnings(checker->book);
    return checker->book != NULL;
}

int command_check(char **words)
{
    struct checker checker = {0};
    struct policy_flags flags = {0};
    const char *config = NULL, *address = NULL;
    const struct flag table[] = {
        POLICY_FLAGS(&flags),
        CONFIG_FLAG(&config),
        {"address", 0, "ADDRESS", "what the name resolves to", .value = &address},
        {"header", 'H', "LINE", "a header of the request", .values = &checker.details.headers},
        {"body", 0, "TEXT", "its body, such as GraphQL in JSON", .value = &checker.details.body},
        {"ref", 0, "REF", "a ref that a POST to git-receive-pack updates",
         .values = &checker.details.refs},
        {"dns", 0, "TYPE", "ask about a DNS query for the host instead",
         .value = &checker.details.dns_type},
        {"json", 0, NULL, "print one JSON object a query", .set = &checker.json},
        {0},
    };
    const struct syntax syntax = {
        "check [FLAG]... [METHOD] URL | HOST[:PORT] | -",
        "Explains a decision offline, and exits 0 for allow or 1 for deny.\n"
        "With -, it reads one query a line. A host without a port means port 443.",
        "exitgate check -p policy.yaml POST https://api.github.com/repos/acme/app/pulls",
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
    int status = !prepare(&checker, config, &flags, address, &error) ? cli_fail(&error, EXIT_USAGE)
                 : strcmp(text, "-") == 0                            ? answer_lines(&checker)
                                          : answer(&checker, slice_of(text));
    gateway_free(&checker.gateway);
    return status;
}
