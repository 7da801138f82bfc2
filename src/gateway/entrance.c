/* A worker's sockets: each works out whose traffic arrives on it, and hands that to the tenant. */
#include <stdlib.h>
#include <unistd.h>

#include "firewall/packet_log.h"
#include "gateway/worker.h"
#include "io/listener.h"

enum { PACKET_BURST = 64, PACKET_BACKLOG_LIMIT = 100000 };

struct entrance {
    LIST_ENTRY(entrance) link;
    struct worker *worker;
    uint32_t sandbox; /* or SANDBOX_BY_SOURCE */
    enum socket_role role;
    int fd;
    union {
        struct listener listener;
        struct dns_udp_server *udp;
        struct watch packets;
    };
};

static struct tenant *identify(const struct entrance *entrance, const struct endpoint *peer)
{
    const struct gateway *gateway = entrance->worker->gateway;
    uint32_t index = entrance->sandbox;
    if (index == SANDBOX_BY_SOURCE) {
        for (index = 0; index < gateway->sandboxes.count; index++)
            if (range_list_contains(&gateway->sandboxes.items[index].config->sources,
                                    &peer->address))
                break;
    } else {
        const range_list *sources = &gateway->sandboxes.items[index].config->sources;
        if (sources->count && !range_list_contains(sources, &peer->address))
            index = SANDBOX_BY_SOURCE;
    }
    return worker_tenant(entrance->worker, index);
}

static struct view *identify_datagram(void *context, const struct endpoint *peer)
{
    return &identify(context, peer)->view;
}

static uint16_t find_published_port(const struct entrance *entrance, const struct tenant *tenant)
{
    union socket_address address = {0};
    socklen_t size = sizeof address;
    getsockname(entrance->fd, &address.any, &size);
    struct endpoint listener = endpoint_from_socket(&address.any);
    VECTOR_EACH (publication, &tenant->sandbox->config->published)
        if (publication->outside.port == listener.port &&
            address_equal(&publication->outside.address, &listener.address))
            return publication->port;
    return 0;
}

static void on_accepted(void *context, int fd, const struct endpoint *peer)
{
    const struct entrance *entrance = context;
    struct tenant *tenant = identify(entrance, peer);
    if (entrance->role == SOCKET_DNS_TCP)
        dns_tcp_accept(&tenant->dns_clients, &tenant->view, fd, peer);
    else if (entrance->role == SOCKET_CAPTURED)
        proxy_accept_captured(&tenant->proxy, fd, peer);
    else if (entrance->role == SOCKET_PUBLISHED)
        visitors_accept(&tenant->visitors, fd, peer, find_published_port(entrance, tenant));
    else
        proxy_accept(&tenant->proxy, fd, peer);
}

/* A browser tries QUIC before TCP, and many programs look for neighbours or the time. */
static bool is_noise(struct view *view, const struct packet *packet)
{
    enum { NTP = 123, HTTPS = 443 };
    const struct address *address = &packet->destination.address;
    struct slice bytes = address_bytes(address);
    uint16_t port = packet->destination.port;
    if ((uint8_t)bytes.data[0] == 0xff || (bytes.size == 4 && (uint8_t)bytes.data[0] >> 4 == 0xe))
        return true; /* multicast or broadcast */
    return strcmp(packet->protocol, "udp") == 0 && (port == HTTPS || port == NTP) &&
           dns_issued_newest(&view->issued, address);
}

/* The kernel has already rejected the packet. The policy is asked only to say why. */
static void record_packet(void *context, const struct packet *packet)
{
    struct view *view = &identify(context, &packet->source)->view;
    struct host host = host_of_address(&packet->destination.address);
    struct record record = {.type = RECORD_PACKET,
                            .query = {&host, packet->destination.port},
                            .via = "firewall",
                            .findings = FOUND(DIRECT_EGRESS),
                            .client = &packet->source,
                            .protocol = packet->protocol};
    record.decision = view_decide(view, &record.query);
    bool tcp = strcmp(packet->protocol, "tcp") == 0;
    if (record.decision.reason != REASON_METADATA_ADDRESS &&
        !(tcp && reason_refuses(record.decision.reason)))
        record.decision = (struct decision){REASON_DIRECT_EGRESS};
    record.noise = record.decision.reason == REASON_DIRECT_EGRESS && is_noise(view, packet);
    audit_write(&view->audit, &record);
}

static void read_packets(struct entrance *entrance, unsigned limit)
{
    while (limit-- && packet_log_read(entrance->fd, record_packet, entrance))
        continue;
}

static void on_packets(void *context)
{
    read_packets(context, PACKET_BURST);
}

void entrance_open(struct worker *worker, uint32_t sandbox, enum socket_role role, int fd)
{
    if (role == SOCKET_FACTORY) {
        visitors_set_factory(&worker_tenant(worker, sandbox)->visitors, fd);
        return;
    }
    struct entrance *entrance = NEW(struct entrance);
    *entrance = (struct entrance){.worker = worker, .sandbox = sandbox, .role = role, .fd = fd};
    LIST_INSERT_HEAD(&worker->entrances, entrance, link);
    if (role == SOCKET_DNS_UDP) {
        entrance->udp = dns_udp_start(fd, identify_datagram, entrance);
    } else if (role == SOCKET_PACKET_LOG) {
        watch_init(&entrance->packets, fd, EV_READ, on_packets, entrance);
        watch_set(&entrance->packets, true);
    } else {
        listener_start(&entrance->listener, fd, on_accepted, entrance);
    }
}

void entrance_close_all(struct worker *worker)
{
    for (struct entrance *entrance = LIST_FIRST(&worker->entrances), *next; entrance;
         entrance = next) {
        next = LIST_NEXT(entrance, link);
        if (entrance->role == SOCKET_DNS_UDP) {
            dns_udp_stop(entrance->udp);
        } else if (entrance->role == SOCKET_PACKET_LOG) {
            read_packets(entrance, PACKET_BACKLOG_LIMIT);
            watch_set(&entrance->packets, false);
            close(entrance->fd);
        } else {
            listener_stop(&entrance->listener);
        }
        free(entrance);
    }
    LIST_INIT(&worker->entrances);
}
