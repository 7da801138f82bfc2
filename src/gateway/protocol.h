/*
 * All that the supervisor and a worker can say to each other.
 *
 * Numbers are big-endian. A sandbox is its index in the gateway, in four bytes, and a "counted"
 * field follows its length in two.
 */
#pragma once

#include "io/message.h"
#include "jail/hosts.h"

/* On a shared listener, the sender's address says which sandbox it is. */
#define SANDBOX_BY_SOURCE UINT32_MAX

enum socket_role {
    SOCKET_PROXY,
    SOCKET_CAPTURED,
    SOCKET_DNS_UDP,
    SOCKET_DNS_TCP,
    SOCKET_PACKET_LOG,
    SOCKET_FACTORY,   /* see jail/factory.h */
    SOCKET_PUBLISHED, /* listens for a port inside the sandbox */
};

enum supervisor_message {
    SUPERVISOR_CREDENTIAL,  /* sandbox, index (2), valid and fresh until (8 each), counted mask,
                               counted value (empty if unchanged) */
    SUPERVISOR_SOCKET,      /* sandbox, role (1), and the descriptor */
    SUPERVISOR_CERTIFICATE, /* sandbox, counted name, counted DER (empty for a refusal) */
    SUPERVISOR_HOSTS,       /* sandbox, enum hosts_sighting (1), and the file */
    SUPERVISOR_QUARANTINE,  /* sandbox, whether (1), counted name of who says so (empty if restored)
                             */
    SUPERVISOR_RESTARTED,   /* sandbox: an earlier gateway has answered its look-ups */
    SUPERVISOR_STOP,
    SUPERVISOR_MESSAGE_COUNT,
};

enum worker_message {
    WORKER_STARTED,     /* empty, or why it could not start */
    WORKER_RECORDS,     /* lines for the record */
    WORKER_NOTICE,      /* a sentence for stderr */
    WORKER_CERTIFICATE, /* sandbox, port (2), counted name, counted public point */
    WORKER_CREDENTIAL,  /* sandbox, index (2): it may be out of date */
    WORKER_QUARANTINE,  /* sandbox, the finding that caused it (1), or FINDING_COUNT for an order
                           obeyed */
    WORKER_MESSAGE_COUNT,
};
