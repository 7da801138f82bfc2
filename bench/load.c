/*
 * The benchmark's origin and its client.
 *
 * Through a tunnel, the client sends an order and then the order's upload. The origin answers with
 * the download and then a copy of the order, as a receipt. A receipt in the right place proves that
 * every byte before it crossed, in both directions. The client counts nothing else, and any failure
 * ends it with status 1 and no count.
 */

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { THREAD_LIMIT = 64, PIECE_SIZE = 1024 * 1024, HEAD_LIMIT = 1024, PATIENCE_SECONDS = 10 };

static const char USAGE[] =
    "usage: bench-load origin PORT\n"
    "       bench-load client PROXY_PORT HOST:PORT fresh|kept CLIENTS MILLISECONDS UP DOWN\n"
    "The client orders UP and DOWN bytes at a time, through a fresh tunnel for each order or a\n"
    "kept one, and prints how many orders were filled.";

/* It comes first, so that no proxy can take an order for the start of TLS or HTTP. */
#define ORDER_TAG "order"

struct order {
    char tag[8];
    uint64_t serial, up, down;
};

struct load {
    uint16_t proxy_port;
    char request[HEAD_LIMIT];
    bool fresh_tunnels;
    uint64_t up, down;
    uint64_t deadline;
    atomic_uint_fast64_t placed, filled;
};

static uint64_t parse_number(const char *text, uint64_t limit)
{
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    if (end == text || *end || number > limit)
        errx(2, "`%s` is not a number from 0 to %" PRIu64, text, limit);
    return number;
}

static uint64_t now_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void run_threads(size_t count, void *(*work)(void *), void *context)
{
    pthread_t threads[THREAD_LIMIT];
    for (size_t i = 0; i < count; i++)
        if ((errno = pthread_create(&threads[i], NULL, work, context)))
            err(1, "cannot start a thread");
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/* Sockets. They block, and each transfer returns false with errno set if it falls short. */

static int open_socket(void)
{
    int on = 1;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0)
        err(1, "cannot open a socket");
    return fd;
}

static struct sockaddr_in make_address(uint32_t host, uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(host)};
}

static bool send_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(fd, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (sent < 0)
            return false;
        done += (size_t)sent;
    }
    return true;
}

/* Returns 0 if the stream has ended or failed. */
static size_t receive_some(int fd, void *bytes, size_t size, int flags)
{
    ssize_t received = recv(fd, bytes, size, flags);
    if (received == 0)
        errno = ENODATA;
    return received < 0 ? 0 : (size_t)received;
}

static bool receive_order(int fd, struct order *order)
{
    for (size_t done = 0, size; done < sizeof *order; done += size)
        if (!(size = receive_some(fd, (char *)order + done, sizeof *order - done, 0)))
            return false;
    return true;
}

static char filler[PIECE_SIZE];

static size_t next_piece(uint64_t left)
{
    return left < sizeof filler ? left : sizeof filler;
}

static bool send_filler(int fd, uint64_t left)
{
    for (; left; left -= next_piece(left))
        if (!send_all(fd, filler, next_piece(left)))
            return false;
    return true;
}

/* MSG_TRUNC drops the bytes uncopied, which spares the core that client and origin share. */
static bool discard_filler(int fd, uint64_t left)
{
    for (size_t size; left; left -= size)
        if (!(size = receive_some(fd, filler, next_piece(left), MSG_TRUNC)))
            return false;
    return true;
}

/* The origin */

static bool fill_order(int fd)
{
    struct order order;
    return receive_order(fd, &order) && memcmp(order.tag, ORDER_TAG, sizeof ORDER_TAG) == 0 &&
           discard_filler(fd, order.up) && send_filler(fd, order.down) &&
           send_all(fd, &order, sizeof order);
}

static void *serve_connections(void *context)
{
    const int *listener = context;
    int fd;
    while ((fd = accept(*listener, NULL, NULL)) >= 0) {
        while (fill_order(fd))
            continue;
        close(fd);
    }
    err(1, "cannot accept");
}

static void run_origin(char **arguments)
{
    uint16_t port = (uint16_t)parse_number(arguments[0], UINT16_MAX);
    struct sockaddr_in address = make_address(INADDR_ANY, port);
    int listener = open_socket();
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        err(1, "cannot listen on port %u", port);
    run_threads(THREAD_LIMIT, serve_connections, &listener);
}

/* The client */

static int connect_to_proxy(uint16_t port)
{
    struct sockaddr_in address = make_address(INADDR_LOOPBACK, port);
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    int fd = open_socket();
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        err(1, "cannot connect to the proxy");
    return fd;
}

/* The origin never speaks first, so this cannot read past the head. */
static void await_welcome(int fd)
{
    char head[HEAD_LIMIT] = "";
    for (size_t done = 0, size; !strstr(head, "\r\n\r\n"); done += size)
        if (!(size = receive_some(fd, head + done, sizeof head - 1 - done, 0)))
            err(1, "the proxy did not answer CONNECT");
    const char *status = strchr(head, ' ');
    if (!status || strncmp(status, " 200 ", strlen(" 200 ")) != 0)
        errx(1, "the proxy answered CONNECT with %.*s", (int)strcspn(head, "\r"), head);
}

static int open_tunnel(const struct load *load)
{
    int fd = connect_to_proxy(load->proxy_port);
    if (!send_all(fd, load->request, strlen(load->request)))
        err(1, "cannot send CONNECT");
    await_welcome(fd);
    return fd;
}

static void place_order(struct load *load, int fd)
{
    struct order order = {ORDER_TAG, ++load->placed, load->up, load->down};
    struct order receipt;
    if (!send_all(fd, &order, sizeof order) || !send_filler(fd, order.up) ||
        !discard_filler(fd, order.down) || !receive_order(fd, &receipt))
        err(1, "the tunnel failed during order %" PRIu64, order.serial);
    if (memcmp(&receipt, &order, sizeof order) != 0)
        errx(1, "order %" PRIu64 " got the wrong receipt", order.serial);
    load->filled++;
}

static void *place_orders(void *context)
{
    struct load *load = context;
    do {
        int fd = open_tunnel(load);
        do
            place_order(load, fd);
        while (!load->fresh_tunnels && now_milliseconds() < load->deadline);
        close(fd);
    } while (now_milliseconds() < load->deadline);
    return NULL;
}

static void run_client(char **arguments)
{
    const char *target = arguments[1], *tunnels = arguments[2];
    size_t clients = parse_number(arguments[3], THREAD_LIMIT);
    struct load load = {
        .proxy_port = (uint16_t)parse_number(arguments[0], UINT16_MAX),
        .fresh_tunnels = strcmp(tunnels, "fresh") == 0,
        .deadline = now_milliseconds() + parse_number(arguments[4], UINT32_MAX),
        .up = parse_number(arguments[5], UINT32_MAX),
        .down = parse_number(arguments[6], UINT32_MAX),
    };
    if (!load.fresh_tunnels && strcmp(tunnels, "kept") != 0)
        errx(2, "`%s` is neither fresh nor kept", tunnels);
    int size = snprintf(load.request, sizeof load.request,
                        "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, target);
    if (size < 0 || (size_t)size >= sizeof load.request)
        errx(2, "the target is too long");
    run_threads(clients, place_orders, &load);
    printf("%" PRIuFAST64 "\n", atomic_load(&load.filled));
}

int main(int count, char **words)
{
    if (count == 3 && strcmp(words[1], "origin") == 0)
        run_origin(words + 2);
    else if (count == 9 && strcmp(words[1], "client") == 0)
        run_client(words + 2);
    else
        errx(2, "%s", USAGE);
    return 0;
}
