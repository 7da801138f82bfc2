#include <stdlib.h>
#include <unistd.h>

#include "dns/server.h"
#include "dns/stub.h"

enum { BURST = 16, QUERY_LIMIT = 1500, WAITING_LIMIT = 1024 };

struct datagram {
    struct dns_job job;
    struct dns_clients *clients;
    LIST_ENTRY(datagram) link;
    int fd;
    bool owns_fd;
    struct dns_return_path path;
};

static struct msghdr header_for(struct dns_return_path *path, struct iovec *bytes)
{
    return (struct msghdr){.msg_name = &path->peer,
                           .msg_namelen = path->peer_size,
                           .msg_iov = bytes,
                           .msg_iovlen = 1,
                           .msg_control = path->control,
                           .msg_controllen = path->control_size};
}

void dns_udp_read(int fd, dns_udp_callback *callback, void *context)
{
    static char packets[BURST][QUERY_LIMIT];
    struct dns_return_path paths[BURST];
    struct iovec bytes[BURST];
    struct mmsghdr headers[BURST];
    for (size_t i = 0; i < BURST; i++) {
        paths[i].peer_size = sizeof paths[i].peer;
        paths[i].control_size = sizeof paths[i].control;
        bytes[i] = (struct iovec){packets[i], QUERY_LIMIT};
        headers[i] = (struct mmsghdr){.msg_hdr = header_for(&paths[i], &bytes[i])};
    }
    int count = recvmmsg(fd, headers, BURST, 0, NULL);
    for (int i = 0; i < count; i++) {
        paths[i].peer_size = headers[i].msg_hdr.msg_namelen;
        paths[i].control_size = headers[i].msg_hdr.msg_controllen;
        callback(context, &paths[i], slice_make(packets[i], headers[i].msg_len));
    }
}

static void release(struct datagram *datagram)
{
    LIST_REMOVE(datagram, link);
    datagram->clients->datagram_count--;
    if (datagram->owns_fd)
        close(datagram->fd);
    free(datagram);
}

static void on_done(struct dns_job *job, struct slice reply)
{
    struct datagram *datagram = CONTAINER_OF(job, struct datagram, job);
    struct iovec bytes = {(void *)reply.data, reply.size};
    struct msghdr header = header_for(&datagram->path, &bytes);
    if (reply.size)
        sendmsg(datagram->fd, &header, 0);
    release(datagram);
}

void dns_udp_answer(struct dns_clients *clients, struct view *view, int fd, bool takes_over,
                    const struct dns_return_path *path, struct slice query)
{
    struct datagram *datagram = NEW(struct datagram);
    *datagram = (struct datagram){
        .job = {.view = view, .client = endpoint_from_socket(&path->peer.any), .done = on_done},
        .clients = clients,
        .fd = fd,
        .owns_fd = takes_over,
        .path = *path};
    LIST_INSERT_HEAD(&clients->datagrams, datagram, link);
    if (++clients->datagram_count > WAITING_LIMIT)
        release(datagram);
    else
        dns_job_start(&datagram->job, query);
}

void dns_udp_cancel_all(struct dns_clients *clients)
{
    for (struct datagram *datagram = LIST_FIRST(&clients->datagrams), *next; datagram;
         datagram = next) {
        next = LIST_NEXT(datagram, link);
        dns_job_cancel(&datagram->job);
        release(datagram);
    }
}
