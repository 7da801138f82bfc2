/* A batch of netlink requests, sent at once, each of which must be acknowledged. */
#pragma once

#include <libmnl/libmnl.h>

#include "base/buffer.h"

/* Zeroed is empty. */
struct netlink_batch {
    struct buffer bytes;
    unsigned acknowledgements; /* that are due */
};

/* Room for one message of up to 64 KiB, which netlink_commit() then adds. */
char *netlink_reserve(struct netlink_batch *batch);
void netlink_commit(struct netlink_batch *batch, const struct nlmsghdr *message);

/* A request with `extra_size` zeroed bytes of header, at mnl_nlmsg_get_payload(). */
struct nlmsghdr *netlink_begin(struct netlink_batch *batch, uint16_t type, uint16_t flags,
                               size_t extra_size);

/* Returns a non-blocking socket, or -1. */
int netlink_open(int protocol);

/* Sends and empties the batch. On failure errno is the first error. */
MUST_CHECK bool netlink_send(int fd, struct netlink_batch *batch);
