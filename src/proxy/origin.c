#include "proxy/origin.h"

#include <errno.h>
#include <stdlib.h>

#include "proxy/http1_origin.h"

enum { POOL_LIMIT = 256, IDLE_MS = 30000, HANDSHAKE_MS = 15000 };

/* A connection in the making, for one exchange. */
struct origin_attempt {
    struct exchange *exchange;
    struct dial *dial;
    struct origin made;
    struct timer deadline;
};

/* The pool */

static void on_idle(void *context)
{
    struct origin *origin = context;
    origin->operations->close(origin);
}

void origin_init(struct origin *origin, const struct origin *model,
                 const struct origin_operations *operations)
{
    *origin = *model;
    origin->operations = operations;
    timer_init(&origin->idle, on_idle, origin);
}

void origin_offer(struct origin *origin, bool available)
{
    struct proxy *proxy = origin->proxy;
    if (origin->pooled) {
        TAILQ_REMOVE(&proxy->pool, origin, link);
        proxy->pool_size--;
    }
    origin->pooled = available;
    if (!available) {
        timer_stop(&origin->idle);
        return;
    }
    TAILQ_INSERT_HEAD(&proxy->pool, origin, link);
    timer_start(&origin->idle, IDLE_MS);
    if (++proxy->pool_size > POOL_LIMIT)
        on_idle(TAILQ_LAST(&proxy->pool, origin_pool));
}

void origin_pool_close(struct proxy *proxy)
{
    while (!TAILQ_EMPTY(&proxy->pool))
        on_idle(TAILQ_FIRST(&proxy->pool));
}

bool origin_may_replay(const struct http_message *request)
{
    return http_is_idempotent(request) && request->framing == HTTP_NO_BODY;
}

/* The origin may have closed since the loop last looked. */
static bool is_quiet(const struct origin *origin)
{
    char byte;
    return recv(origin->stream->fd, &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN;
}

static struct origin *find_pooled(const struct exchange *exchange)
{
    struct origin *origin;
    TAILQ_FOREACH (origin, &exchange->connection->proxy->pool, link) {
        if (origin->port == exchange->port && (origin->stream->tls != NULL) == exchange->tls &&
            host_equal(&origin->host, &exchange->host) && !stream_input(origin->stream).size &&
            (origin_may_replay(&exchange->request) || is_quiet(origin)))
            return origin;
    }
    return NULL;
}

/* New connections */

void origin_attempt_cancel(struct origin_attempt *attempt)
{
    if (attempt->dial)
        dial_cancel(attempt->dial);
    if (attempt->made.stream)
        stream_close(attempt->made.stream, STREAM_BROKEN);
    timer_stop(&attempt->deadline);
    attempt->exchange->attempt = NULL;
    free(attempt);
}

static void await_handshake(void *context)
{
    struct origin_attempt *attempt = context;
    struct exchange *exchange = attempt->exchange;
    const struct stream *stream = attempt->made.stream;
    if (stream->connecting && stream->input_end) {
        exchange_refuse(exchange, REASON_UPSTREAM_TLS,
                        stream->problem ? stream->problem : "it closed during the handshake");
    } else if (!stream->connecting) {
        struct origin *origin = http1_origin_create(&attempt->made);
        attempt->made.stream = NULL;
        origin_attempt_cancel(attempt);
        origin->operations->attach(origin, exchange);
    }
}

static void on_deadline(void *context)
{
    struct origin_attempt *attempt = context;
    exchange_refuse(attempt->exchange, REASON_UPSTREAM_TIMEOUT, "the TLS handshake took too long");
}

static void on_dialed(void *context, const struct dial_result *result)
{
    struct origin_attempt *attempt = context;
    struct exchange *exchange = attempt->exchange;
    attempt->dial = NULL;
    if (result->reason != REASON_ALLOWED) {
        if (reason_refuses(result->reason))
            exchange->decision = (struct decision){result->reason, result->rule};
        exchange->secrets.count = 0;
        exchange->has_address = result->has_address;
        exchange->address = result->address;
        exchange_refuse(exchange, result->reason, result->detail);
        return;
    }
    attempt->made.stream = result->stream;
    attempt->made.address = result->address;
    stream_hand_over(result->stream, await_handshake, attempt);
    if (!exchange->tls)
        return;
    SSL *tls = tls_connect(attempt->made.proxy->tls, &exchange->host);
    if (!tls) {
        exchange_refuse(exchange, REASON_GATEWAY_FAILURE, "TLS could not be started");
        return;
    }
    timer_start(&attempt->deadline, HANDSHAKE_MS);
    stream_start_tls(result->stream, tls);
}

/* A CONNECT or SOCKS5 client was answered only after a dial, which need not go to waste. */
static bool adopt_dialed(struct origin_attempt *attempt)
{
    struct connection *connection = attempt->exchange->connection;
    struct dial_result result = {REASON_ALLOWED, .has_address = true,
                                 .address = connection->address, .stream = connection->origin};
    connection->origin = NULL;
    if (!result.stream)
        return false;
    bool own_answer = !connection->has_aim || address_equal(&connection->aim, &result.address);
    struct query query = {&attempt->made.host, attempt->made.port, &result.address};
    if (!own_answer || result.stream->input_end || stream_input(result.stream).size ||
        view_decide(connection->proxy->view, &query).reason != REASON_ALLOWED) {
        stream_close(result.stream, STREAM_BROKEN);
        return false;
    }
    on_dialed(attempt, &result);
    return true;
}

void origin_find(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct origin *pooled = exchange->retried || connection->origin ? NULL : find_pooled(exchange);
    if (pooled) {
        pooled->operations->attach(pooled, exchange);
        return;
    }
    struct origin_attempt *attempt = exchange->attempt = NEW(struct origin_attempt);
    attempt->exchange = exchange;
    attempt->made =
        (struct origin){.proxy = connection->proxy, .host = exchange->host, .port = exchange->port};
    timer_init(&attempt->deadline, on_deadline, attempt);
    if (adopt_dialed(attempt))
        return;
    struct dial_request request = {.host = &exchange->host,
                                   .port = exchange->port,
                                   .preferred = connection->has_aim ? &connection->aim : NULL,
                                   .callback = on_dialed,
                                   .context = attempt};
    attempt->dial = dial_start(connection->proxy->view, &request);
}
