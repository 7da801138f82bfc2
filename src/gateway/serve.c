#include "gateway/serve.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/file.h"
#include "broker/roots.h"
#include "broker/stores.h"
#include "gateway/state.h"
#include "gateway/supervisor.h"
#include "io/socket.h"
#include "jail/environment.h"

struct daemon {
    struct gateway *gateway;
    struct supervisor supervisor;
    struct mask_key mask_key; /* only while it starts */
    text_list socket_paths;   /* to remove at the end */
    int signals;
    struct watch signal_watch;
};

static bool load_mask(void *context, const struct sandbox *sandbox, struct credential *credential,
                      const struct secret *real, struct error *error)
{
    struct daemon *daemon = context;
    struct gateway *gateway = daemon->gateway;
    return state_load_mask(gateway->config->state, &daemon->mask_key, sandbox->config->name,
                           credential, real, &gateway->arena, error);
}

static bool load_keys(struct daemon *daemon, struct error *error)
{
    const struct gateway_config *config = daemon->gateway->config;
    SCOPED_FD lock = state_lock(config->state, error);
    if (lock < 0)
        return false;
    daemon->supervisor.authority =
        config->ca_key ? state_read_authority(config->ca_certificate, config->ca_key, error)
                       : state_load_authority(config->state, error);
    bool loaded = daemon->supervisor.authority &&
                  state_load_mask_key(config->state, &daemon->mask_key, error) &&
                  supervisor_send_credentials(&daemon->supervisor, load_mask, daemon, error);
    explicit_bzero(&daemon->mask_key, sizeof daemon->mask_key);
    return loaded;
}

/* Listeners */

static bool listen_at(struct daemon *daemon, const struct listen_address *address, uint32_t sandbox,
                      enum socket_role role, struct error *error)
{
    if (!listen_address_is_set(address))
        return true;
    int fd = address->unix_path ? socket_bind_unix(address->unix_path)
                                : socket_bind(&address->endpoint,
                                              role == SOCKET_DNS_UDP ? SOCK_DGRAM : SOCK_STREAM);
    if (fd < 0)
        return FAIL(error, "cannot listen on %s: %m",
                    address->unix_path ? address->unix_path
                                       : endpoint_format(&address->endpoint).text);
    if (address->unix_path)
        *VECTOR_ADD(&daemon->gateway->arena, &daemon->socket_paths) = address->unix_path;
    supervisor_send_socket(&daemon->supervisor, sandbox, role, fd);
    return true;
}

static bool listen_everywhere(struct daemon *daemon, struct error *error)
{
    const struct gateway *gateway = daemon->gateway;
    const struct gateway_config *config = gateway->config;
    for (uint32_t i = 0; i < gateway->sandboxes.count; i++)
        if (!listen_at(daemon, &gateway->sandboxes.items[i].config->listen, i, SOCKET_PROXY, error))
            return false;
    return listen_at(daemon, &config->dns, SANDBOX_BY_SOURCE, SOCKET_DNS_UDP, error) &&
           listen_at(daemon, &config->dns, SANDBOX_BY_SOURCE, SOCKET_DNS_TCP, error) &&
           listen_at(daemon, &config->proxy, SANDBOX_BY_SOURCE, SOCKET_PROXY, error);
}

/* What sandboxes are given */

/* A wildcard listener is reached at whichever address faces the sandbox. No packet is sent. */
static struct endpoint reachable_endpoint(struct endpoint listener,
                                          const struct sandbox_config *sandbox)
{
    if (!address_is_unspecified(&listener.address))
        return listener;
    listener.address = ADDRESS_LOOPBACK_V4;
    if (!sandbox->sources.count)
        return listener;
    union socket_address address;
    socklen_t size =
        endpoint_to_socket(&(struct endpoint){sandbox->sources.items[0].first, 9}, &address);
    SCOPED_FD probe = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe >= 0 && connect(probe, &address.any, size) == 0 &&
        getsockname(probe, &address.any, &size) == 0)
        listener.address = endpoint_from_socket(&address.any).address;
    return listener;
}

static bool write_environment(const struct gateway *gateway, const struct sandbox *sandbox,
                              struct error *error)
{
    SCOPED_ARENA arena = {0};
    const struct sandbox_config *config = sandbox->config;
    const char *state = gateway->config->state;
    const struct listen_address *proxy =
        listen_address_is_set(&config->listen) ? &config->listen : &gateway->config->proxy;
    struct environment environment = {&arena};
    struct endpoint endpoint = reachable_endpoint(proxy->endpoint, config);
    if (endpoint.port)
        environment_proxy(&environment,
                          arena_printf(&arena, "http://%s", endpoint_format(&endpoint).text));
    environment_trust(&environment, state_bundle_path(&arena, state));
    environment_java(&environment, state_java_store_path(&arena, state),
                     endpoint.port ? &endpoint : NULL);
    sandbox_export_masks(sandbox, &environment);

    SCOPED_BUFFER lines = {0};
    VECTOR_EACH (entry, &environment.entries)
        buffer_printf(&lines, "%s\n", *entry);
    const char *path = state_environment_path(&arena, state, config->name);
    return file_make_folders(path_folder(&arena, path), 0700, error) &&
           file_replace(path, buffer_slice(&lines), 0600, error);
}

static bool publish(const struct daemon *daemon, struct error *error)
{
    SCOPED_ARENA arena = {0};
    SCOPED_BUFFER bundle = {0};
    SCOPED_BUFFER java_store = {0};
    SCOPED_BUFFER certificate = {0};
    const char *state = daemon->gateway->config->state;
    supervisor_write_bundle(&daemon->supervisor, &bundle);
    stores_write_java(buffer_slice(&bundle), &java_store);
    authority_write_certificate(daemon->supervisor.authority, &certificate);
    bool published =
        file_replace(state_bundle_path(&arena, state), buffer_slice(&bundle), 0644, error) &&
        file_replace(state_java_store_path(&arena, state), buffer_slice(&java_store), 0644,
                     error) &&
        file_replace(arena_printf(&arena, "%s/ca.pem", state), buffer_slice(&certificate), 0644,
                     error);
    VECTOR_EACH (sandbox, &daemon->gateway->sandboxes)
        published = published && write_environment(daemon->gateway, sandbox, error);
    return published;
}

/* Life */

static void on_signal(void *context)
{
    struct daemon *daemon = context;
    struct signalfd_siginfo received;
    while (read(daemon->signals, &received, sizeof received) > 0) {
        if (received.ssi_signo == SIGHUP)
            say("SIGHUP is ignored; restart to load changed files");
        else
            supervisor_stop(&daemon->supervisor);
    }
}

static void watch_signals(struct daemon *daemon)
{
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGHUP);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    signal(SIGPIPE, SIG_IGN);
    daemon->signals = signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC);
    watch_init(&daemon->signal_watch, daemon->signals, EV_READ, on_signal, daemon);
    watch_set(&daemon->signal_watch, true);
}

static void on_worker_end(void *context)
{
    loop_stop();
}

static bool start(struct daemon *daemon, struct error *error)
{
    struct gateway *gateway = daemon->gateway;
    struct supervisor *supervisor = &daemon->supervisor;
    gateway_guard_listeners(gateway);
    if (!roots_read(&gateway->config->upstream.ca_files, &gateway->roots, error) ||
        !supervisor_fork_worker(supervisor, false, error) || !supplies_open(supervisor, error) ||
        !load_keys(daemon, error) ||
        !record_file_open(&supervisor->record, gateway->config->audit_file, error) ||
        !supervisor_await_worker(supervisor, error))
        return false;
    watch_signals(daemon);
    return listen_everywhere(daemon, error) && publish(daemon, error);
}

bool serve_gateway(struct gateway *gateway, bool *failed, struct error *error)
{
    struct daemon daemon = {.gateway = gateway, .signals = -1};
    supervisor_init(&daemon.supervisor, gateway, on_worker_end, &daemon);
    bool started = start(&daemon, error);
    if (started) {
        size_t count = gateway->sandboxes.count;
        say("ready: serving %zu sandbox%s; the record is %s", count, count == 1 ? "" : "es",
            gateway->config->audit_file);
        loop_run();
    }
    *failed = daemon.supervisor.failed;
    VECTOR_EACH (path, &daemon.socket_paths)
        unlink(*path);
    watch_set(&daemon.signal_watch, false);
    file_close(&daemon.signals);
    supervisor_free(&daemon.supervisor);
    return started;
}
