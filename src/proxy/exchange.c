#include "proxy/exchange.h"

#include <stdlib.h>

#include "http/url.h"
#include "proxy/origin.h"
#include "proxy/refusal.h"
#include "proxy/route.h"

static enum side other(enum side side)
{
    return side == SIDE_CLIENT ? SIDE_ORIGIN : SIDE_CLIENT;
}

/* The record */

static struct record describe(const struct exchange *exchange)
{
    struct record record = connection_record(exchange->connection, RECORD_REQUEST);
    if (exchange->host.text[0]) {
        record.query.host = &exchange->host;
        record.query.port = exchange->port;
    }
    if (exchange->has_address)
        record.query.address = &exchange->address;
    record.decision = exchange->decision;
    record.detail = exchange->detail;
    record.request = exchange->request.method.size ? &exchange->request : NULL;
    record.status = exchange->status;
    record.secrets = exchange->secrets;
    return record;
}

/* An exchange that takes long is recorded twice: its decision early, and its counts at the end. */
static void write_record(struct exchange *exchange, bool final)
{
    struct record record = describe(exchange);
    if (exchange->recorded && !reason_refuses(record.decision.reason))
        record.type = RECORD_CLOSE;
    record.counted = final && !reason_refuses(record.decision.reason);
    record.bytes_out = exchange->bytes[SIDE_CLIENT];
    record.bytes_in = exchange->bytes[SIDE_ORIGIN];
    audit_write(&exchange->connection->proxy->view->audit, &record);
    exchange->recorded = true;
}

static void on_record_due(void *context)
{
    write_record(context, false);
}

/* Life */

struct exchange *exchange_open(struct connection *connection, struct leg *client)
{
    struct exchange *exchange = NEW(struct exchange);
    exchange->connection = connection;
    exchange->legs[SIDE_CLIENT] = client;
    client->exchange = exchange;
    timer_init(&exchange->record_timer, on_record_due, exchange);
    return exchange;
}

static void release_origin(struct exchange *exchange)
{
    struct leg *origin = exchange->legs[SIDE_ORIGIN];
    exchange->legs[SIDE_ORIGIN] = NULL;
    if (origin)
        origin->operations->detach(origin, STREAM_CLOSED);
    if (exchange->attempt)
        origin_attempt_cancel(exchange->attempt);
    exchange->attempt = NULL;
}

void exchange_close(struct exchange *exchange)
{
    bool upgraded = exchange->status == 101;
    if (decision_allows(&exchange->decision) && !exchange->ended[SIDE_ORIGIN] && !upgraded)
        exchange->decision.reason = REASON_CANCELLED;
    release_origin(exchange);
    write_record(exchange, true);
    exchange->connection->bytes_out += exchange->bytes[SIDE_CLIENT];
    exchange->connection->bytes_in += exchange->bytes[SIDE_ORIGIN];
    exchange->legs[SIDE_CLIENT]->exchange = NULL;
    timer_stop(&exchange->record_timer);
    swap_wipe(&exchange->request);
    arena_free(&exchange->arena);
    free(exchange);
}

static void answer(struct exchange *exchange)
{
    struct leg *client = exchange->legs[SIDE_CLIENT];
    struct record record = describe(exchange);
    struct http_message *response = &exchange->response;
    struct slice body = refusal_response(&exchange->arena, &record, response);
    /* A client that awaits 100 Continue may or may not go on to send its body. */
    response->close = exchange->request.framing != HTTP_NO_BODY && !exchange->ended[SIDE_CLIENT];
    response->close |= response->status != 403 && response->status < 500;
    if (slice_is(exchange->request.method, "HEAD"))
        response->framing = HTTP_NO_BODY;

    exchange->status = response->status;
    client->operations->head(client, response);
    if (response->framing != HTTP_NO_BODY)
        client->operations->data(client, body);
    client->operations->end(client, &(http_fields){0});
}

static void fail(struct exchange *exchange, enum reason reason, const char *detail,
                 enum stream_end how)
{
    if (reason_refuses(reason) && reason != exchange->decision.reason)
        exchange->decision.rule = NULL;
    exchange->decision.reason = reason;
    exchange->detail = detail ? arena_text(&exchange->arena, slice_of(detail)) : NULL;
    if (!exchange->has_address)
        exchange->secrets.count = 0; /* they were never sent */
    release_origin(exchange);
    struct leg *client = exchange->legs[SIDE_CLIENT];
    if (exchange->status)
        client->operations->detach(client, how);
    else
        answer(exchange);
    exchange->ended[SIDE_ORIGIN] = true;
}

void exchange_refuse(struct exchange *exchange, enum reason reason, const char *detail)
{
    fail(exchange, reason, detail, STREAM_BROKEN);
}

/* The request */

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

void exchange_begin(struct exchange *exchange)
{
    struct proxy *proxy = exchange->connection->proxy;
    SCOPED_BUFFER detail = {0};
    enum reason reason = find_destination(exchange, &detail);
    if (reason == REASON_ALLOWED) {
        struct query query = {
            .host = &exchange->host, .port = exchange->port, .plain_http = !exchange->tls};
        exchange->decision = view_decide(proxy->view, &query);
        reason = exchange->decision.reason;
    }
    if (reason != REASON_ALLOWED) {
        exchange_refuse(exchange, reason, buffer_size(&detail) ? buffer_text(&detail) : NULL);
        return;
    }
    /* After any other upgrade, requests could pass unseen. */
    if (!http_asks_for_websocket(&exchange->request))
        exchange->request.upgrade = (struct slice){0};
    if (exchange->tls)
        swap_request(&exchange->arena, proxy->credentials, &exchange->host, exchange->port,
                     &exchange->request, &exchange->secrets);
    timer_start(&exchange->record_timer, CONNECTION_RECORD_BY_MS);
    origin_find(exchange);
}

void exchange_attach(struct exchange *exchange, struct leg *origin, const struct address *address)
{
    exchange->legs[SIDE_ORIGIN] = origin;
    exchange->has_address = true;
    exchange->address = *address;
    origin->exchange = exchange;
    origin->operations->head(origin, &exchange->request);
    if (exchange->ended[SIDE_CLIENT])
        origin->operations->end(origin, &exchange->request_trailers);
    exchange_drained(exchange, SIDE_ORIGIN);
}

/* The response */

void exchange_respond(struct exchange *exchange)
{
    struct http_message *response = &exchange->response;
    struct leg *client = exchange->legs[SIDE_CLIENT];
    if (response->status == 101)
        exchange->ended[SIDE_CLIENT] = false;
    else
        response->upgrade = (struct slice){0};
    if (response->status >= 200 || response->status == 101)
        exchange->status = response->status;
    response->close = false;
    client->operations->head(client, response);
}

void exchange_lose_origin(struct exchange *exchange, const struct origin_loss *loss)
{
    struct leg *client = exchange->legs[SIDE_CLIENT];
    exchange->legs[SIDE_ORIGIN] = NULL;
    if (exchange->ended[SIDE_ORIGIN]) {
        if (!exchange->ended[SIDE_CLIENT])
            client->operations->detach(client, STREAM_CLOSED);
    } else if (loss->stale && !exchange->retried && origin_may_replay(&exchange->request)) {
        exchange->retried = true;
        origin_find(exchange);
    } else {
        fail(exchange, loss->reason, loss->detail, loss->how);
    }
}

/* Bodies */

bool exchange_may_send(struct exchange *exchange, enum side from)
{
    const struct leg *to = exchange->legs[other(from)];
    exchange->blocked[from] = !to || to->operations->full(to);
    return !exchange->blocked[from];
}

void exchange_data(struct exchange *exchange, enum side from, struct slice bytes)
{
    struct leg *to = exchange->legs[other(from)];
    exchange->bytes[from] += bytes.size;
    to->operations->data(to, bytes);
}

void exchange_end(struct exchange *exchange, enum side from, const http_fields *trailers)
{
    struct leg *to = exchange->legs[other(from)];
    exchange->ended[from] = true;
    if (from == SIDE_CLIENT)
        exchange->request_trailers = *trailers;
    if (to)
        to->operations->end(to, trailers);
}

void exchange_drained(struct exchange *exchange, enum side side)
{
    struct leg *reader = exchange->legs[other(side)];
    if (reader && exchange->blocked[other(side)] && exchange_may_send(exchange, other(side)))
        reader->operations->resume(reader);
}
