/* From a request's head to its departure: where it goes, whether it may, and what it carries. */
#include "proxy/admission.h"

#include "http/url.h"
#include "proxy/answer.h"
#include "proxy/origin.h"
#include "proxy/route.h"

/* Of all the bodies that one sandbox has the gateway hold at once. */
enum { HELD_LIMIT = 4 * INTENT_BODY_LIMIT };

/* Names */

/* Checks one of the places where a request names its host. */
static enum reason check_authority(struct exchange *exchange, struct slice authority,
                                   const char *where, struct buffer *detail)
{
    struct connection *connection = exchange->connection;
    struct host host;
    uint16_t port = 0;
    const char *problem = host_parse_authority(authority, &host, &port);
    if (problem) {
        buffer_printf(detail, "in the %s, %s", where, problem);
        return REASON_BAD_NAME;
    }
    if (connection->via != VIA_HTTP) {
        enum reason reason = route_claim(connection, &host, where, detail);
        exchange->host = connection->host;
        if (reason != REASON_ALLOWED)
            return reason;
    } else if (!exchange->host.text[0]) {
        exchange->host = host;
        exchange->port = port ? port : url_default_port(exchange->tls);
    }
    if (host_equal(&host, &exchange->host) && (!port || port == exchange->port))
        return REASON_ALLOWED;
    buffer_add_text(detail, "the target is ");
    host_format(detail, &exchange->host, exchange->port);
    buffer_printf(detail, ", but the %s is ", where);
    host_format(detail, &host, port);
    return REASON_NAME_MISMATCH;
}

/* Settles where the request goes, and that every name in it agrees. */
static enum reason find_destination(struct exchange *exchange, struct buffer *detail)
{
    struct connection *connection = exchange->connection;
    struct http_message *request = &exchange->request;
    bool proxied = connection->via == VIA_HTTP;
    exchange->host = connection->host;
    exchange->port = connection->port;
    exchange->tls = proxied ? request->https : connection->client->tls != NULL;
    if (slice_is_caseless(request->method, "CONNECT")) {
        buffer_add_text(detail, "CONNECT must be the first request to the proxy");
        return REASON_BAD_REQUEST;
    }
    if (proxied && !request->authority.size) {
        buffer_add_text(detail, "this port is a proxy: the request line needs a whole URL");
        return REASON_BAD_REQUEST;
    }

    enum reason reason = REASON_ALLOWED;
    struct slice host = http_get(&request->fields, "host");
    if (request->authority.size)
        reason = check_authority(exchange, request->authority, "URL's host", detail);
    if (reason == REASON_ALLOWED && host.data)
        return check_authority(exchange, host, "Host", detail);

    if (!host.data) {
        SCOPED_BUFFER authority = {0};
        host_format(&authority, &exchange->host,
                    exchange->port == url_default_port(exchange->tls) ? 0 : exchange->port);
        http_add(&exchange->arena, &request->fields, SLICE("Host"),
                 arena_copy(&exchange->arena, buffer_slice(&authority)));
    }
    return reason;
}

/* The decision */

static void depart(struct exchange *exchange)
{
    struct proxy *proxy = exchange->connection->proxy;
    if (host_is_gateway(&exchange->host)) {
        exchange_answer(exchange, answer_inquiry(&exchange->arena, proxy->view, &exchange->intent,
                                                 &exchange->response));
        return;
    }
    if (exchange->tls)
        swap_request(&exchange->arena, proxy->credentials, &exchange->host, exchange->port,
                     &exchange->request, &exchange->secrets);
    timer_start(&exchange->record_timer, CONNECTION_RECORD_BY_MS);
    origin_find(exchange);
}

static void decide(struct exchange *exchange)
{
    struct query query = {.host = &exchange->host,
                          .port = exchange->port,
                          .plain_http = !exchange->tls,
                          .request = &exchange->intent};
    exchange->decision = view_decide(exchange->connection->proxy->view, &query);
    if (exchange->decision.awaits_body) {
        exchange_hold_body(exchange);
        if (!intent_has_body(&exchange->intent))
            admission_read_body(exchange, true);
    } else if (decision_allows(&exchange->decision)) {
        depart(exchange);
    } else {
        exchange_refuse(exchange, exchange->decision.reason, NULL);
    }
}

void admission_read_body(struct exchange *exchange, bool whole)
{
    if (exchange->connection->proxy->held_bytes > HELD_LIMIT) {
        exchange_refuse(exchange, REASON_UNREADABLE_BODY, "too many are waiting to be checked");
    } else if (intent_read_body(&exchange->arena, &exchange->intent, buffer_slice(&exchange->held),
                                whole)) {
        exchange->body = BODY_FORWARDED;
        decide(exchange);
    }
}

void admission_begin(struct exchange *exchange)
{
    SCOPED_BUFFER detail = {0};
    enum reason reason = find_destination(exchange, &detail);
    if (reason != REASON_ALLOWED) {
        exchange_refuse(exchange, reason, buffer_size(&detail) ? buffer_text(&detail) : NULL);
        return;
    }
    /* After any other upgrade, requests could pass unseen. */
    if (!http_asks_for_websocket(&exchange->request))
        exchange->request.upgrade = (struct slice){0};
    exchange->intent = intent_of(&exchange->arena, &exchange->request);
    decide(exchange);
}
