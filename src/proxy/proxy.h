/*
 * The proxy, as a worker sees it: one sandbox's share, and the ways in.
 *
 * A connection goes through door.c (what it asks for), route.c (which name, and the decision), and
 * then either tunnel.c or inspect.c. Each request of an inspected connection is an exchange.c.
 */
#pragma once

#include "broker/swap.h"
#include "dns/view.h"
#include "proxy/certificates.h"
#include "proxy/tls.h"

struct proxy {
    struct view *view;
    struct tls_contexts *tls;
    const credential_list *credentials;
    struct certificates certificates;
    LIST_HEAD(, connection) connections;
    TAILQ_HEAD(origin_pool, origin) pool; /* the most recently used first */
    size_t pool_size;
    LIST_HEAD(, origin_attempt) attempts; /* that more exchanges may wait for */
    size_t held_bytes;                    /* of bodies that wait to be judged */
};

/* It borrows all its arguments. */
void proxy_init(struct proxy *proxy, struct view *view, struct tls_contexts *tls,
                const credential_list *credentials, certificate_asker *ask, void *context);
/* Cuts every connection, and records that. */
void proxy_free(struct proxy *proxy);

/* These take over `fd`: a client that speaks HTTP or SOCKS5, and one that nftables redirected. */
void proxy_accept(struct proxy *proxy, int fd, const struct endpoint *peer);
void proxy_accept_captured(struct proxy *proxy, int fd, const struct endpoint *peer);

/* Relays between a visitor to a published port and the server inside, which is -1 if none answered.
 */
void proxy_accept_visitor(struct proxy *proxy, int fd, const struct endpoint *peer, int inside,
                          uint16_t port);

/* Whether bytes that the sandbox sent may still be on their way out. */
bool proxy_is_sending(const struct proxy *proxy);
