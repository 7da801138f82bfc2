#include "proxy/dial.h"

#include <stdlib.h>

enum {
    STAGGER_MS = 250, /* before the next address joins the race */
    DIAL_MS = 15000,
    CANDIDATE_LIMIT = 16, /* of each family */
    RACE_LIMIT = 6,
};

enum family { IPV4, IPV6, FAMILIES };

struct lookup {
    struct dial *dial;
    struct dns_wait wait;
    struct address candidates[CANDIDATE_LIMIT];
    size_t count, tried;
};

struct attempt {
    struct dial *dial;
    struct stream *stream; /* NULL in a free slot */
    struct address address;
};

struct dial {
    struct view *view;
    struct dial_request request;
    struct host host;
    struct address preferred;
    struct lookup lookups[FAMILIES];
    enum family next_family;
    struct attempt attempts[RACE_LIMIT];
    size_t started;
    struct timer step, stagger, deadline;
    struct dial_result failure; /* the most telling so far */
};

static enum family family_of(const struct address *address)
{
    return address_is_v4(address) ? IPV4 : IPV6;
}

void dial_cancel(struct dial *dial)
{
    for (size_t i = 0; i < FAMILIES; i++)
        dns_wait_cancel(&dial->lookups[i].wait);
    for (size_t i = 0; i < RACE_LIMIT; i++)
        if (dial->attempts[i].stream)
            stream_free(dial->attempts[i].stream);
    timer_stop(&dial->step);
    timer_stop(&dial->stagger);
    timer_stop(&dial->deadline);
    free(dial);
}

static void finish(struct dial *dial, struct dial_result result)
{
    struct dial_request request = dial->request;
    dial_cancel(dial);
    request.callback(request.context, &result);
}

static void consider(struct dial *dial, const struct address *address)
{
    struct query query = {.host = &dial->host, .port = dial->request.port, .address = address};
    struct decision decision = view_decide(dial->view, &query);
    if (!decision_allows(&decision)) {
        if (!dial->started)
            dial->failure =
                (struct dial_result){decision.reason, decision.rule, NULL, true, *address};
        return;
    }
    struct lookup *lookup = &dial->lookups[family_of(address)];
    bool preferred = dial->request.preferred && address_equal(address, &dial->preferred);
    if (lookup->count < CANDIDATE_LIMIT)
        lookup->candidates[lookup->count++] = preferred ? lookup->candidates[0] : *address;
    if (preferred)
        lookup->candidates[0] = *address;
}

static void on_answer(struct dns_wait *wait, const struct dns_answer *answer)
{
    struct dial *dial = CONTAINER_OF(wait, struct lookup, wait)->dial;
    if (answer->outcome == DNS_FAILED && dial->failure.reason == REASON_NO_SUCH_HOST)
        dial->failure = (struct dial_result){REASON_DNS_FAILURE, .detail = answer->problem};
    VECTOR_EACH (address, &answer->addresses)
        consider(dial, address);
    timer_start(&dial->step, 0);
}

/* The families take turns, so that a dead one costs one stagger and not one for each address. */
static const struct address *next_candidate(struct dial *dial)
{
    for (size_t i = 0; i < FAMILIES; i++) {
        struct lookup *lookup = &dial->lookups[dial->next_family];
        dial->next_family = dial->next_family == IPV4 ? IPV6 : IPV4;
        if (lookup->tried < lookup->count)
            return &lookup->candidates[lookup->tried++];
    }
    return NULL;
}

static void on_attempt(void *context)
{
    struct attempt *attempt = context;
    struct dial *dial = attempt->dial;
    struct stream *stream = attempt->stream;
    struct dial_result result = {REASON_ALLOWED, .has_address = true, .address = attempt->address};
    if (!stream->connecting) {
        attempt->stream = NULL;
        result.stream = stream;
        finish(dial, result);
    } else if (stream->input_end) {
        result.reason = REASON_CONNECT_FAILED;
        result.detail = stream->problem;
        dial->failure = result;
        attempt->stream = NULL;
        stream_free(stream);
        timer_stop(&dial->stagger);
        timer_start(&dial->step, 0);
    }
}

static void start_attempt(struct dial *dial, const struct address *address)
{
    struct attempt *attempt = &dial->attempts[dial->started++ % RACE_LIMIT];
    if (attempt->stream)
        stream_free(attempt->stream);
    *attempt = (struct attempt){.dial = dial, .address = *address};
    attempt->stream =
        stream_connect(&(struct endpoint){*address, dial->request.port}, on_attempt, attempt);
    timer_start(&dial->stagger, STAGGER_MS);
}

static bool has_hope(const struct dial *dial)
{
    for (size_t i = 0; i < RACE_LIMIT; i++)
        if (dial->attempts[i].stream)
            return true;
    return dial->lookups[IPV4].wait.waiting || dial->lookups[IPV6].wait.waiting;
}

static void step(void *context)
{
    struct dial *dial = context;
    if (timer_running(&dial->stagger))
        return;
    const struct address *address = next_candidate(dial);
    if (address && dial->request.check_only)
        finish(dial, (struct dial_result){REASON_ALLOWED});
    else if (address)
        start_attempt(dial, address);
    else if (!has_hope(dial))
        finish(dial, dial->failure);
}

static void on_deadline(void *context)
{
    finish(context,
           (struct dial_result){REASON_UPSTREAM_TIMEOUT, .detail = "connecting took too long"});
}

static void resolve(struct dial *dial)
{
    static const enum dns_type TYPES[] = {[IPV4] = DNS_A, [IPV6] = DNS_AAAA};
    const address_list itself = {&dial->host.address, 1};
    const address_list *fixed =
        dial->host.is_address ? &itself : rules_fixed_addresses(dial->view->rules, &dial->host);
    for (size_t i = 0; fixed && i < fixed->count; i++)
        consider(dial, &fixed->items[i]);
    for (size_t i = 0; !fixed && i < FAMILIES; i++) {
        struct lookup *lookup = &dial->lookups[i];
        lookup->dial = dial;
        lookup->wait.callback = on_answer;
        const struct dns_answer *answer =
            dns_cache_get(&dial->view->cache, dial->host.text, TYPES[i], &lookup->wait);
        if (answer)
            on_answer(&lookup->wait, answer);
    }
}

struct dial *dial_start(struct view *view, const struct dial_request *request)
{
    struct dial *dial = NEW(struct dial);
    dial->view = view;
    dial->request = *request;
    dial->host = *request->host;
    if (request->preferred) {
        dial->preferred = *request->preferred;
        dial->next_family = family_of(request->preferred);
    }
    timer_init(&dial->step, step, dial);
    timer_init(&dial->stagger, step, dial);
    timer_init(&dial->deadline, on_deadline, dial);
    timer_start(&dial->deadline, DIAL_MS);
    timer_start(&dial->step, 0);

    /* Callers have asked already. Asking again keeps a denied name from the resolver regardless. */
    struct decision decision =
        view_decide(view, &(struct query){.host = request->host, .port = request->port});
    dial->failure = (struct dial_result){decision.reason, decision.rule};
    if (decision_allows(&decision)) {
        dial->failure = (struct dial_result){REASON_NO_SUCH_HOST};
        resolve(dial);
    }
    return dial;
}
