/* The packets that nftables rejected, as the kernel reports them through nflog. */
#pragma once

#include "base/address.h"

enum { PACKET_LOG_GROUP = 1 };

struct packet {
    const char *protocol;
    struct endpoint source, destination; /* the ports are 0 where the protocol has none */
};

/* Opens the log of the current network namespace. Returns a socket, or -1 with errno set. */
int packet_log_open(void);

/* Reads one report, which may hold several packets. Returns false once none is waiting. */
bool packet_log_read(int fd, void (*callback)(void *context, const struct packet *packet),
                     void *context);

/* Reads an IPv4 or IPv6 packet's headers. False for one that is no attempt to get out. */
bool packet_parse(struct slice bytes, struct packet *packet);
