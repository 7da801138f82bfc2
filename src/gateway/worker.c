#include "gateway/worker.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/process.h"
#include "io/stream.h"

enum {
    /* How long a stop waits for the bytes that a sandbox sent last. */
    DRAIN_MS = 1000,
    DRAIN_POLL_MS = 1,
    /* Buffers come and go with every read; keep malloc from returning each to the kernel. */
    HEAP_SLACK = 4 * 1024 * 1024,
};

/* It blocks while the supervisor is behind, so traffic never outruns its record. */
void worker_tell(const struct worker *worker, enum worker_message type, struct slice body)
{
    if (!message_send(worker->link, &(struct message){type, body, -1}, 0))
        _exit(EXIT_FAILURE);
}

static void send_records(void *context, struct slice lines)
{
    worker_tell(context, WORKER_RECORDS, lines);
}

static void send_notice(void *context, struct slice sentence)
{
    worker_tell(context, WORKER_NOTICE, sentence);
}

/* The supervisor's messages */

static int64_t read_time(struct reader *body)
{
    uint64_t high = reader_number(body, 4);
    return (int64_t)(high << 32 | reader_number(body, 4));
}

static void take_credential(struct worker *worker, struct reader *body, int fd)
{
    struct gateway *gateway = worker->gateway;
    uint32_t sandbox = reader_number(body, 4);
    struct credential *credential =
        &gateway->sandboxes.items[sandbox].credentials.items[reader_u16(body)];
    credential->valid_until = read_time(body);
    credential->fresh_until = read_time(body);
    credential->asked = false;
    struct slice mask = reader_counted(body, 2), value = reader_counted(body, 2);
    if (!credential->mask)
        credential_set_mask(credential, arena_text(&gateway->arena, mask));
    if (value.size)
        credential_set_value(credential, value);
    if (worker->tenants[sandbox])
        proxy_credential_came(&worker->tenants[sandbox]->proxy, credential);
}

static void take_socket(struct worker *worker, struct reader *body, int fd)
{
    uint32_t sandbox = reader_number(body, 4);
    entrance_open(worker, sandbox, reader_u8(body), fd);
}

static void take_certificate(struct worker *worker, struct reader *body, int fd)
{
    struct tenant *tenant = worker_tenant(worker, reader_number(body, 4));
    struct slice name = reader_counted(body, 2);
    certificates_deliver(&tenant->proxy.certificates, name, reader_counted(body, 2));
}

static void take_hosts_file(struct worker *worker, struct reader *body, int fd)
{
    struct tenant *tenant = worker_tenant(worker, reader_number(body, 4));
    tenant_see_hosts_file(tenant, reader_u8(body), fd);
}

static void take_quarantine(struct worker *worker, struct reader *body, int fd)
{
    SCOPED_ARENA arena = {0};
    struct tenant *tenant = worker_tenant(worker, reader_number(body, 4));
    bool quarantined = reader_u8(body);
    tenant_set_quarantine(tenant, quarantined, arena_text(&arena, reader_counted(body, 2)));
}

static void take_restart(struct worker *worker, struct reader *body, int fd)
{
    worker->gateway->sandboxes.items[reader_number(body, 4)].restarted_at = clock_milliseconds();
}

static void check_drained(void *context)
{
    struct worker *worker = context;
    bool sending = stream_count_unsent() > 0;
    for (size_t i = 0; i <= worker->gateway->sandboxes.count; i++)
        sending |= worker->tenants[i] && proxy_is_sending(&worker->tenants[i]->proxy);
    if (sending && clock_milliseconds() < worker->drain_until)
        timer_start(&worker->drain_timer, DRAIN_POLL_MS);
    else
        loop_stop();
}

static void begin_to_stop(struct worker *worker, struct reader *body, int fd)
{
    entrance_close_all(worker);
    worker->drain_until = clock_milliseconds() + DRAIN_MS;
    timer_start(&worker->drain_timer, 0);
}

static void on_link(void *context)
{
    static void (*const HANDLERS[SUPERVISOR_MESSAGE_COUNT])(struct worker *, struct reader *,
                                                            int) = {
        [SUPERVISOR_CREDENTIAL] = take_credential,   [SUPERVISOR_SOCKET] = take_socket,
        [SUPERVISOR_CERTIFICATE] = take_certificate, [SUPERVISOR_HOSTS] = take_hosts_file,
        [SUPERVISOR_QUARANTINE] = take_quarantine,   [SUPERVISOR_RESTARTED] = take_restart,
        [SUPERVISOR_STOP] = begin_to_stop,
    };
    struct worker *worker = context;
    struct message message;
    while (message_receive(worker->link, &message, MSG_DONTWAIT)) {
        struct reader body = reader_of(message.body);
        HANDLERS[message.type](worker, &body, message.fd);
        message_wipe(&message);
    }
    /* With no supervisor there is no record, so nothing more may pass. */
    if (errno != EAGAIN)
        _exit(EXIT_FAILURE);
}

/* Life */

/* Only the supervisor ends a worker, so that a command's clean-up still has its network. */
static void detach_from_parent(int link)
{
    static const int IGNORED[] = {SIGPIPE, SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    setsid();
    for (size_t i = 0; i < COUNT_OF(IGNORED); i++)
        signal(IGNORED[i], SIG_IGN);
    process_close_descriptors(link);
    process_release_input_and_output();
    process_retitle("exitgate-worker");

    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
    mallopt(M_TRIM_THRESHOLD, HEAP_SLACK);
    mallopt(M_MMAP_THRESHOLD, HEAP_SLACK);
}

static bool start(struct worker *worker, bool notices, struct error *error)
{
    struct gateway *gateway = worker->gateway;
    loop_open();
    worker->resolver = dns_resolver_create(&gateway->config->upstream.dns, error);
    if (!worker->resolver || !interfaces_watch(&worker->interfaces, &gateway->guard, error) ||
        !process_drop_privileges(error))
        return false;
    worker->tls.roots = buffer_slice(&gateway->roots);
    worker->collusion = gateway->sandboxes.count > 1 ? collusion_create() : NULL;
    worker->tenants = memory_zeroed(gateway->sandboxes.count + 1, sizeof(struct tenant *));
    worker->audit =
        audit_create((struct audit_sink){send_records, notices ? send_notice : NULL, worker});
    timer_init(&worker->drain_timer, check_drained, worker);
    watch_init(&worker->link_watch, worker->link, EV_READ, on_link, worker);
    watch_set(&worker->link_watch, true);
    return true;
}

static void finish(struct worker *worker)
{
    for (size_t i = 0; i <= worker->gateway->sandboxes.count; i++)
        if (worker->tenants[i])
            tenant_free(worker->tenants[i]);
    free(worker->tenants);
    collusion_free(worker->collusion);
    audit_free(worker->audit);
    dns_resolver_free(worker->resolver);
    tls_contexts_free(&worker->tls);
    interfaces_stop(&worker->interfaces);
    gateway_free(worker->gateway);
}

void worker_main(struct gateway *gateway, int link, bool notices)
{
    struct worker worker = {.gateway = gateway, .link = link};
    struct error error = {""};
    /* OpenSSL reads its settings by way of the environment, which is about to go. */
    OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
    detach_from_parent(link);
    bool started = start(&worker, notices, &error);
    worker_tell(&worker, WORKER_STARTED, slice_of(error.text));
    if (!started)
        _exit(EXIT_FAILURE);
    loop_run();
    finish(&worker);
    exit(EXIT_SUCCESS);
}
