/*
 * What goes through a tunnel, and the origin at its far end.
 *
 * The client sends an order and then the order's upload. The origin answers with the download and
 * then a copy of the order, as a receipt. A receipt in the right place proves that every byte
 * before it crossed, in both directions.
 */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "load.h"

enum { STACK_SIZE = 256 * 1024, SERVERS = 64 };

/* It comes first, so that no proxy can take an order for the start of TLS or HTTP. */
#define ORDER_TAG "order"

struct order {
    char tag[8];
    uint64_t serial, up, down;
};

static char filler[PIECE_SIZE];

static size_t next_piece(uint64_t left)
{
    return left < sizeof filler ? left : sizeof filler;
}

static bool send_filler(int fd, uint64_t left)
{
    for (ssize_t size; left; left -= (size_t)size)
        if ((size = send(fd, filler, next_piece(left), 0)) <= 0)
            return false;
    return true;
}

/* MSG_TRUNC drops the bytes uncopied, which spares the core that client and origin share. */
static bool discard_filler(int fd, uint64_t left)
{
    for (ssize_t size; left; left -= (size_t)size)
        if ((size = recv(fd, filler, next_piece(left), MSG_TRUNC)) <= 0)
            return false;
    return true;
}

/* The origin */

static bool fill_order(int fd)
{
    struct order order;
    return recv(fd, &order, sizeof order, MSG_WAITALL) == sizeof order &&
           memcmp(order.tag, ORDER_TAG, sizeof ORDER_TAG) == 0 && discard_filler(fd, order.up) &&
           send_filler(fd, order.down) && send(fd, &order, sizeof order, 0) == sizeof order;
}

static int listener;
static _Atomic unsigned accepting;

static void add_server(void);

/* The last to accept starts another, so there is a thread for every connection that is held. */
static void *serve_connections(void *context)
{
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; accepting++) {
        if (--accepting == 0)
            add_server();
        while (fill_order(fd))
            continue;
        close(fd);
        if (accepting >= SERVERS)
            return NULL;
    }
    err(1, "cannot accept");
}

static void add_server(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    accepting++;
    if ((errno = pthread_create(&thread, &attributes, serve_connections, NULL)))
        err(1, "cannot start a thread");
    pthread_attr_destroy(&attributes);
}

void orders_serve(uint16_t port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    int on = 1;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        err(1, "cannot listen on port %u", port);
    add_server();
    for (;;)
        pause();
}

/* The client */

static struct order order_of(const struct line *line)
{
    return (struct order){ORDER_TAG, line->serial, line->load->up, line->load->down};
}

static void place_order(struct line *line)
{
    line->serial++;
    struct order order = order_of(line);
    line_send(line, &order, sizeof order);
    if (!send_filler(line->fd, order.up))
        err(1, "the tunnel failed during an upload");
}

static void await_receipt(struct line *line)
{
    struct order order = order_of(line), receipt;
    if (!discard_filler(line->fd, order.down))
        err(1, "the tunnel failed during a download");
    line_receive_all(line, &receipt, sizeof receipt);
    if (memcmp(&receipt, &order, sizeof order) != 0)
        errx(1, "order %" PRIu64 " got the wrong receipt", order.serial);
}

const struct protocol ORDERS = {"orders", line_open, place_order, await_receipt};
