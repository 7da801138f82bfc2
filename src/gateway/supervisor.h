/*
 * The process that holds what is precious: the secrets' sources, the CA's key and the record's
 * file. It reads no byte from a sandbox, and trusts its worker only as far as protocol.h allows.
 */
#pragma once

#include "audit/record_file.h"
#include "broker/authority.h"
#include "gateway/alerts.h"
#include "gateway/gateway.h"
#include "gateway/protocol.h"
#include "gateway/supply.h"
#include "io/outbox.h"

struct supervisor {
    struct gateway *gateway;
    struct record_file record;
    struct alerts alerts;
    struct authority *authority; /* the caller sets it, and the supervisor frees it */
    VECTOR(struct supply *) supplies;
    struct table supply_table; /* by the address of the secret's settings */
    bool shares_files;         /* with its sandbox, which can change them as it can */

    pid_t worker; /* 0 once it has ended */
    int link;
    struct watch link_watch;
    struct outbox outbox;
    struct timer patience;
    bool stopping, failed;
    loop_callback *on_end; /* the worker has ended, whether or not it was told to */
    /* The caller sets this. The worker has settled a quarantine; `cause` is a finding's name, or
     * NULL. */
    void (*on_quarantine)(void *context, uint32_t sandbox, const char *cause);
    void *context;
};

/* Call supervisor_free() from here on, whatever fails. */
void supervisor_init(struct supervisor *supervisor, struct gateway *gateway, loop_callback *on_end,
                     void *context);
void supervisor_free(struct supervisor *supervisor);

/* Forks the worker and opens the loop. Nothing secret may have been read yet. */
MUST_CHECK bool supervisor_fork_worker(struct supervisor *supervisor, bool notices,
                                       struct error *error);
MUST_CHECK bool supervisor_await_worker(struct supervisor *supervisor, struct error *error);

/* Gives a credential its mask. `real` is the value at hand. */
typedef bool supervisor_masker(void *context, const struct sandbox *sandbox,
                               struct credential *credential, const struct secret *real,
                               struct error *error);

/* After supplies_open(). Credentials go first, so that no request is served without them. */
MUST_CHECK bool supervisor_send_credentials(struct supervisor *supervisor, supervisor_masker *mask,
                                            void *context, struct error *error);

/* Takes over `fd`, which may be -1. */
void supervisor_tell(struct supervisor *supervisor, enum supervisor_message type,
                     const struct buffer *body, int fd);

/* Takes over `fd`. */
void supervisor_send_socket(struct supervisor *supervisor, uint32_t sandbox, enum socket_role role,
                            int fd);

/* Takes over `copy`. */
void supervisor_send_hosts_file(struct supervisor *supervisor, uint32_t sandbox,
                                enum hosts_sighting sighting, int copy);

/* `on_quarantine` follows. `by` is for the record, and empty for none. */
void supervisor_send_quarantine(struct supervisor *supervisor, uint32_t sandbox, bool quarantined,
                                const char *by);

/* Appends what sandboxes should trust: the roots, and the gateway's CA. */
void supervisor_write_bundle(const struct supervisor *supervisor, struct buffer *out);

/* Has the worker write its last records and end. `on_end` follows. */
void supervisor_stop(struct supervisor *supervisor);
