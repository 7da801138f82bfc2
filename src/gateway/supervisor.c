#include "gateway/supervisor.h"

#include <errno.h>
#include <jansson.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "gateway/worker.h"

enum { STOP_PATIENCE_MS = 10000, MESSAGE_BURST = 64 };

void supervisor_tell(struct supervisor *supervisor, enum supervisor_message type,
                     const struct buffer *body, int fd)
{
    outbox_send(&supervisor->outbox, &(struct message){type, buffer_slice(body), fd});
}

/* What a worker may ask. False means that the gateway cannot go on. */

static bool write_records(struct supervisor *supervisor, struct slice body, struct error *error)
{
    SCOPED_BUFFER written = {0};
    bool kept = record_file_append(&supervisor->record, body, &written, error);
    alerts_offer(&supervisor->alerts, buffer_slice(&written));
    return kept;
}

static bool show_notice(struct supervisor *supervisor, struct slice body, struct error *error)
{
    say("%.*s", SLICE_ARGS(body));
    return true;
}

/* A worker gets a certificate only for a host that the sandbox's policy has it inspect. */
static bool mint_certificate(struct supervisor *supervisor, struct slice body, struct error *error)
{
    const struct gateway *gateway = supervisor->gateway;
    struct reader reader = reader_of(body);
    uint32_t index = reader_number(&reader, 4);
    uint16_t port = reader_u16(&reader);
    struct slice name = reader_counted(&reader, 2);
    struct slice point = reader_counted(&reader, 2);
    struct host host;
    if (!reader_finished(&reader) || index >= gateway->sandboxes.count || host_parse(name, &host))
        return FAIL(error, "the worker asked for a certificate in a malformed message");

    SCOPED_BUFFER der = {0};
    struct query query = {.host = &host, .port = port};
    if (rules_decide(gateway->sandboxes.items[index].rules, &gateway->guard, &query).inspect &&
        !authority_mint(supervisor->authority, &host, point, &der))
        say("cannot make a certificate for %s", host.text);

    SCOPED_BUFFER reply = {0};
    buffer_add_number(&reply, index, 4);
    buffer_add_counted(&reply, name, 2);
    buffer_add_counted(&reply, buffer_slice(&der), 2);
    supervisor_tell(supervisor, SUPERVISOR_CERTIFICATE, &reply, -1);
    return true;
}

static bool refresh_credential(struct supervisor *supervisor, struct slice body,
                               struct error *error)
{
    const struct gateway *gateway = supervisor->gateway;
    struct reader reader = reader_of(body);
    uint32_t sandbox = reader_number(&reader, 4);
    uint16_t index = reader_u16(&reader);
    if (!reader_finished(&reader) || sandbox >= gateway->sandboxes.count ||
        index >= gateway->sandboxes.items[sandbox].credentials.count)
        return FAIL(error, "the worker asked for a credential in a malformed message");
    supply_refresh(
        supply_of(supervisor, gateway->sandboxes.items[sandbox].credentials.items[index].lender));
    return true;
}

static bool note_quarantine(struct supervisor *supervisor, struct slice body, struct error *error)
{
    struct reader reader = reader_of(body);
    uint32_t sandbox = reader_number(&reader, 4);
    enum finding cause = reader_u8(&reader);
    if (!reader_finished(&reader) || sandbox >= supervisor->gateway->sandboxes.count ||
        cause > FINDING_COUNT)
        return FAIL(error, "the worker reported a quarantine in a malformed message");
    supervisor->on_quarantine(supervisor->context, sandbox,
                              cause < FINDING_COUNT ? finding_name(cause) : NULL);
    return true;
}

static bool (*const REQUESTS[WORKER_MESSAGE_COUNT])(struct supervisor *, struct slice,
                                                    struct error *) = {
    [WORKER_RECORDS] = write_records,        [WORKER_NOTICE] = show_notice,
    [WORKER_CERTIFICATE] = mint_certificate, [WORKER_CREDENTIAL] = refresh_credential,
    [WORKER_QUARANTINE] = note_quarantine,
};

/* The worker's life */

/* Returns its wait status. One that is still running sees the link close, and ends at once. */
static int reap_worker(struct supervisor *supervisor)
{
    supplies_close(supervisor);
    watch_set(&supervisor->link_watch, false);
    timer_stop(&supervisor->patience);
    outbox_free(&supervisor->outbox);
    file_close(&supervisor->link);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(supervisor->worker, &status, 0));
    supervisor->worker = 0;
    return status;
}

static void give_up(struct supervisor *supervisor, const char *why)
{
    kill(supervisor->worker, SIGKILL);
    reap_worker(supervisor);
    say("%s; all traffic is stopped", why);
    supervisor->failed = true;
    supervisor->on_end(supervisor->context);
}

static void on_worker_gone(struct supervisor *supervisor)
{
    int status = reap_worker(supervisor);
    supervisor->failed = !supervisor->stopping || status != 0;
    if (supervisor->failed && WIFSIGNALED(status))
        say("the worker died of SIG%s; all traffic is stopped", sigabbrev_np(WTERMSIG(status)));
    else if (supervisor->failed)
        say("the worker failed with status %d; all traffic is stopped", WEXITSTATUS(status));
    supervisor->on_end(supervisor->context);
}

static void on_link(void *context)
{
    struct supervisor *supervisor = context;
    struct error error = {"the worker sent a message that it may not"};
    struct message message;
    for (int i = 0; i < MESSAGE_BURST; i++) {
        bool received = message_receive(supervisor->link, &message, MSG_DONTWAIT);
        if (!received && errno == EAGAIN)
            return;
        if (!received && errno == EPIPE) {
            on_worker_gone(supervisor);
            return;
        }
        bool listed = received && message.fd < 0 && message.type < COUNT_OF(REQUESTS) &&
                      REQUESTS[message.type];
        file_close(&message.fd);
        if (!listed || !REQUESTS[message.type](supervisor, message.body, &error)) {
            give_up(supervisor, error.text);
            return;
        }
    }
}

static void on_patience_over(void *context)
{
    give_up(context, "the worker did not stop in time");
}

void supervisor_init(struct supervisor *supervisor, struct gateway *gateway, loop_callback *on_end,
                     void *context)
{
    *supervisor = (struct supervisor){
        .gateway = gateway, .record.fd = -1, .link = -1, .on_end = on_end, .context = context};
}

bool supervisor_fork_worker(struct supervisor *supervisor, bool notices, struct error *error)
{
    int ends[2];
    process_protect_memory();
    json_set_alloc_funcs(memory_raw, memory_free_wiped);
    if (!message_link(ends))
        return FAIL(error, "cannot make a socket pair: %m");
    SCOPED_FD workers_end = ends[1];
    supervisor->link = ends[0];
    pid_t pid = fork();
    if (pid == 0)
        worker_main(supervisor->gateway, workers_end, notices);
    if (pid < 0)
        return FAIL(error, "cannot start the worker: %m");
    supervisor->worker = pid;

    loop_open();
    alerts_open(&supervisor->alerts, supervisor->gateway->config);
    outbox_init(&supervisor->outbox, supervisor->link);
    timer_init(&supervisor->patience, on_patience_over, supervisor);
    watch_init(&supervisor->link_watch, supervisor->link, EV_READ, on_link, supervisor);
    watch_set(&supervisor->link_watch, true);
    return true;
}

bool supervisor_await_worker(struct supervisor *supervisor, struct error *error)
{
    struct message message;
    if (!message_receive(supervisor->link, &message, 0) || message.type != WORKER_STARTED)
        return FAIL(error, "the worker died while starting");
    return !message.body.size || FAIL(error, "%.*s", SLICE_ARGS(message.body));
}

void supervisor_stop(struct supervisor *supervisor)
{
    if (!supervisor->worker || supervisor->stopping)
        return;
    supervisor->stopping = true;
    supervisor_tell(supervisor, SUPERVISOR_STOP, &(struct buffer){0}, -1);
    timer_start(&supervisor->patience, STOP_PATIENCE_MS);
}

void supervisor_free(struct supervisor *supervisor)
{
    if (supervisor->worker)
        reap_worker(supervisor);
    file_close(&supervisor->link);
    alerts_close(&supervisor->alerts);
    record_file_close(&supervisor->record);
    authority_free(supervisor->authority);
}

/* What the worker is given */

bool supervisor_send_credentials(struct supervisor *supervisor, supervisor_masker *mask,
                                 void *context, struct error *error)
{
    VECTOR_EACH (sandbox, &supervisor->gateway->sandboxes)
        VECTOR_EACH (credential, &sandbox->credentials)
            if (!mask(context, sandbox, credential,
                      supply_of(supervisor, credential->lender)->value, error))
                return false;
    VECTOR_EACH (supply, &supervisor->supplies)
        supply_announce(*supply, true);
    return true;
}

void supervisor_send_socket(struct supervisor *supervisor, uint32_t sandbox, enum socket_role role,
                            int fd)
{
    SCOPED_BUFFER body = {0};
    buffer_add_number(&body, sandbox, 4);
    buffer_add_number(&body, role, 1);
    supervisor_tell(supervisor, SUPERVISOR_SOCKET, &body, fd);
}

void supervisor_send_hosts_file(struct supervisor *supervisor, uint32_t sandbox,
                                enum hosts_sighting sighting, int copy)
{
    SCOPED_BUFFER body = {0};
    buffer_add_number(&body, sandbox, 4);
    buffer_add_number(&body, sighting, 1);
    /* A sandbox that rewrites the file without pause must not fill the queue with copies. */
    if (supervisor->worker && (sighting == HOSTS_FIRST || TAILQ_EMPTY(&supervisor->outbox.waiting)))
        supervisor_tell(supervisor, SUPERVISOR_HOSTS, &body, copy);
    else
        file_close(&copy);
}

void supervisor_send_quarantine(struct supervisor *supervisor, uint32_t sandbox, bool quarantined,
                                const char *by)
{
    SCOPED_BUFFER body = {0};
    buffer_add_number(&body, sandbox, 4);
    buffer_add_number(&body, quarantined, 1);
    buffer_add_counted(&body, slice_of(by), 2);
    supervisor_tell(supervisor, SUPERVISOR_QUARANTINE, &body, -1);
}

void supervisor_write_bundle(const struct supervisor *supervisor, struct buffer *out)
{
    buffer_add(out, buffer_slice(&supervisor->gateway->roots));
    authority_write_certificate(supervisor->authority, out);
}
