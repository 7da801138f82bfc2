/* Carries queries and replies over UDP and TCP. */
#pragma once

#include "dns/view.h"

/* Says whose datagram it is. It never returns NULL: a stranger has a view with no rules. */
typedef struct view *dns_identify(void *context, const struct endpoint *peer);

struct dns_udp_server;

/* Takes over a bound socket. */
struct dns_udp_server *dns_udp_start(int fd, dns_identify *identify, void *context);
void dns_udp_stop(struct dns_udp_server *server);

/* Zeroed is empty. */
LIST_HEAD(dns_tcp_clients, dns_tcp_client);

/* Takes over an accepted socket, and keeps it in `clients` for as long as it is open. */
void dns_tcp_accept(struct dns_tcp_clients *clients, struct view *view, int fd,
                    const struct endpoint *peer);
void dns_tcp_close_all(struct dns_tcp_clients *clients);
