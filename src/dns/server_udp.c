#include <stdlib.h>
#include <unistd.h>

#include "dns/server.h"
#include "dns/stub.h"
#include "io/loop.h"

enum { BURST = 16, QUERY_LIMIT = 1500, WAITING_LIMIT = 8192 };

/* All that a reply needs to go back the way its query came. */
struct return_path {
    union socket_address peer;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
    socklen_t peer_size;
    size_t control_size;
};

struct datagram {
    struct dns_job job;
    struct dns_udp_server *server;
    struct return_path path;
    LIST_ENTRY(datagram) link;
};

struct dns_udp_server {
    int fd;
    struct watch watch;
    dns_identify *identify;
    void *context;
    LIST_HEAD(, datagram) waiting;
    size_t waiting_count;
};

static struct msghdr header_for(struct return_path *path, struct iovec *bytes)
{
    return (struct msghdr){.msg_name = &path->peer,
                           .msg_namelen = path->peer_size,
                           .msg_iov = bytes,
                           .msg_iovlen = 1,
                           .msg_control = path->control,
                           .msg_controllen = path->control_size};
}

static void release(struct datagram *datagram)
{
    LIST_REMOVE(datagram, link);
    datagram->server->waiting_count--;
    free(datagram);
}

static void on_done(struct dns_job *job, struct slice reply)
{
    struct datagram *datagram = CONTAINER_OF(job, struct datagram, job);
    struct iovec bytes = {(void *)reply.data, reply.size};
    struct msghdr header = header_for(&datagram->path, &bytes);
    if (reply.size)
        sendmsg(datagram->server->fd, &header, 0);
    release(datagram);
}

static void serve(struct dns_udp_server *server, const struct return_path *path,
                  struct slice packet)
{
    if (server->waiting_count >= WAITING_LIMIT)
        return;
    struct datagram *datagram = NEW(struct datagram);
    datagram->server = server;
    datagram->path = *path;
    datagram->job.client = endpoint_from_socket(&path->peer.any);
    datagram->job.view = server->identify(server->context, &datagram->job.client);
    datagram->job.done = on_done;
    LIST_INSERT_HEAD(&server->waiting, datagram, link);
    server->waiting_count++;
    dns_job_start(&datagram->job, packet);
}

static void on_readable(void *context)
{
    static char packets[BURST][QUERY_LIMIT];
    struct dns_udp_server *server = context;
    struct return_path paths[BURST];
    struct iovec bytes[BURST];
    struct mmsghdr headers[BURST];
    for (size_t i = 0; i < BURST; i++) {
        paths[i].peer_size = sizeof paths[i].peer;
        paths[i].control_size = sizeof paths[i].control;
        bytes[i] = (struct iovec){packets[i], QUERY_LIMIT};
        headers[i] = (struct mmsghdr){.msg_hdr = header_for(&paths[i], &bytes[i])};
    }
    int count = recvmmsg(server->fd, headers, BURST, 0, NULL);
    for (int i = 0; i < count; i++) {
        paths[i].peer_size = headers[i].msg_hdr.msg_namelen;
        paths[i].control_size = headers[i].msg_hdr.msg_controllen;
        serve(server, &paths[i], slice_make(packets[i], headers[i].msg_len));
    }
}

struct dns_udp_server *dns_udp_start(int fd, dns_identify *identify, void *context)
{
    struct dns_udp_server *server = NEW(struct dns_udp_server);
    *server = (struct dns_udp_server){.fd = fd, .identify = identify, .context = context};
    watch_init(&server->watch, fd, EV_READ, on_readable, server);
    watch_set(&server->watch, true);
    return server;
}

void dns_udp_stop(struct dns_udp_server *server)
{
    on_readable(server);
    for (struct datagram *datagram = LIST_FIRST(&server->waiting), *next; datagram;
         datagram = next) {
        next = LIST_NEXT(datagram, link);
        dns_job_cancel(&datagram->job);
        release(datagram);
    }
    watch_set(&server->watch, false);
    close(server->fd);
    free(server);
}
