/* The process that reads every byte from sandboxes. It has no privileges and opens no files. */
#pragma once

#include "detect/hosts_file.h"
#include "dns/server.h"
#include "gateway/gateway.h"
#include "gateway/interfaces.h"
#include "gateway/protocol.h"
#include "gateway/visitors.h"

/* A sandbox's state in the worker. */
struct tenant {
    struct worker *worker;
    const struct sandbox *sandbox; /* NULL for the tenant that stands for all unknown senders */
    uint32_t index;
    struct buffer record_fields;
    struct recent recent;
    struct view view;
    struct proxy proxy;
    struct visitors visitors;
    struct dns_tcp_clients dns_clients;
    struct hosts_file hosts_file;
    struct timer cut_timer;
    enum finding grave_finding; /* that the cut is for */
};

struct worker {
    struct gateway *gateway;
    int link;
    struct watch link_watch;
    struct interfaces interfaces;
    struct audit *audit;
    struct dns_resolver *resolver;
    struct tls_contexts tls;
    struct collusion *collusion; /* NULL with only one sandbox */
    struct tenant **tenants;     /* each made on first use; the last is for unknown senders */
    LIST_HEAD(, entrance) entrances;
    struct timer drain_timer;
    int64_t drain_until;
};

/* Runs in the forked child. With `notices`, each distinct refusal is also sent as a sentence. */
__attribute__((noreturn)) void worker_main(struct gateway *gateway, int link, bool notices);

/* Sends the supervisor a message. */
void worker_tell(const struct worker *worker, enum worker_message type, struct slice body);

/* tenant.c */

/* An index past the sandboxes gives the tenant for unknown senders. */
struct tenant *worker_tenant(struct worker *worker, uint32_t index);

void tenant_free(struct tenant *tenant);

/* `by` names the operator, and is empty for a quarantine that outlived a restart. */
void tenant_set_quarantine(struct tenant *tenant, bool quarantined, const char *by);

/* Takes over `copy`. */
void tenant_see_hosts_file(struct tenant *tenant, enum hosts_sighting sighting, int copy);

/* entrance.c: serves a socket that the supervisor handed over. */
void entrance_open(struct worker *worker, uint32_t sandbox, enum socket_role role, int fd);
void entrance_close_all(struct worker *worker);
