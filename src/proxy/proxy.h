/*
 * The proxy, as a worker sees it: one sandbox's share, and the ways in.
 *
 * A connection goes through door.c (what it asks for), route.c (which name, and the decision), and
 * then either tunnel.c or inspect.c. Each request of an inspected connection is an exchange.c.
 */
#pragma once

#include "broker/credential.h"
#include "detect/collusion.h"
#include "dns/view.h"
#include "proxy/certificates.h"
#include "proxy/tls.h"

/* What the proxy asks of the supervisor. The answers come later. */
struct proxy_requests {
    certificate_asker *certificate;
    void (*credential)(void *context, size_t index);
};

/* The other sandboxes of this gateway. */
struct neighbours {
    struct collusion *collusion; /* NULL if there are none */
    const struct sandbox_config *all;
    uint32_t own_index;
};

struct proxy {
    struct view *view;
    struct tls_contexts *tls;
    const credential_list *credentials;
    const struct proxy_requests *requests;
    void *context;
    TAILQ_HEAD(, exchange) borrowers; /* that wait for a credential */
    struct neighbours neighbours;     /* the owner sets this */
    struct certificates certificates;
    LIST_HEAD(, connection) connections;
    TAILQ_HEAD(origin_pool, origin) pool; /* the most recently used first */
    size_t pool_size;
    LIST_HEAD(, origin_attempt) attempts; /* that more exchanges may wait for */
    size_t held_bytes;                    /* of bodies that wait to be judged */
};

/* It borrows all its arguments. */
void proxy_init(struct proxy *proxy, struct view *view, struct tls_contexts *tls,
                const credential_list *credentials, const struct proxy_requests *requests,
                void *context);
/* Cuts every connection, and records that. */
void proxy_free(struct proxy *proxy);
/* The same for a sandbox that has been put in quarantine. The proxy lives on. */
void proxy_cut(struct proxy *proxy);

/* These take over `fd`: a client that speaks HTTP or SOCKS5, and one that nftables redirected. */
void proxy_accept(struct proxy *proxy, int fd, const struct endpoint *peer);
void proxy_accept_captured(struct proxy *proxy, int fd, const struct endpoint *peer);

/* Relays between a visitor to a published port and the server inside, which is -1 if none answered.
 */
void proxy_accept_visitor(struct proxy *proxy, int fd, const struct endpoint *peer, int inside,
                          uint16_t port);

/* The supervisor has spoken about it. */
void proxy_credential_came(struct proxy *proxy, const struct credential *credential);

/* Whether bytes that the sandbox sent may still be on their way out. */
bool proxy_is_sending(const struct proxy *proxy);
