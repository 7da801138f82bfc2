#include "proxy/proxy.h"

#include "proxy/connection.h"
#include "proxy/origin.h"

void proxy_init(struct proxy *proxy, struct view *view, struct tls_contexts *tls,
                const credential_list *credentials, const struct proxy_requests *requests,
                void *context)
{
    *proxy = (struct proxy){.view = view,
                            .tls = tls,
                            .credentials = credentials,
                            .requests = requests,
                            .context = context};
    certificates_init(&proxy->certificates, requests->certificate, context);
    TAILQ_INIT(&proxy->borrowers);
    TAILQ_INIT(&proxy->pool);
}

void proxy_free(struct proxy *proxy)
{
    for (struct connection *connection; (connection = LIST_FIRST(&proxy->connections));) {
        if (!connection->recorded && !connection->http && connection->host.text[0])
            connection_refuse(connection,
                              decision_allows(&connection->decision) ? REASON_CANCELLED
                                                                     : connection->decision.reason,
                              NULL);
        else
            connection_close(connection, STREAM_BROKEN);
    }
    origin_pool_close(proxy);
    certificates_free(&proxy->certificates);
}

void proxy_cut(struct proxy *proxy)
{
    for (struct connection *connection; (connection = LIST_FIRST(&proxy->connections));) {
        connection->decision = (struct decision){REASON_QUARANTINED};
        if (connection->recorded || connection->http)
            connection_close(connection, STREAM_BROKEN);
        else
            connection_refuse(connection, REASON_QUARANTINED, NULL);
    }
    origin_pool_close(proxy);
}

bool proxy_is_sending(const struct proxy *proxy)
{
    const struct connection *connection;
    LIST_FOREACH (connection, &proxy->connections, link)
        if (!connection->tunnel.outbound.ended || !stream_flushed(connection->origin))
            return true;
    return false;
}
