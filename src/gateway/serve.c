#include "gateway/serve.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/file.h"
#include "broker/roots.h"
#include "broker/stores.h"
#include "gateway/control.h"
#include "gateway/state.h"
#include "gateway/supervisor.h"
#include "io/socket.h"
#include "jail/environment.h"

struct daemon {
    struct gateway *gateway;
    struct supervisor supervisor;
    struct mask_key mask_key; /* only while it starts */
    text_list socket_paths;   /* to remove at the end */
    struct control control;
    struct hosts_version *hosts_versions; /* for each sandbox */
    struct timer hosts_timer;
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

/* What sandboxes have done */

/* Before any socket is served. An environment is only written by a gateway that has started. */
static void restore(struct daemon *daemon)
{
    struct gateway *gateway = daemon->gateway;
    const struct gateway_config *config = gateway->config;
    for (uint32_t i = 0; i < gateway->sandboxes.count; i++) {
        SCOPED_ARENA arena = {0};
        SCOPED_BUFFER index = {0};
        struct sandbox *sandbox = &gateway->sandboxes.items[i];
        buffer_add_number(&index, i, 4);
        if (listen_address_is_set(&config->dns) &&
            access(state_environment_path(&arena, config->state, sandbox->config->name), F_OK) == 0)
            supervisor_tell(&daemon->supervisor, SUPERVISOR_RESTARTED, &index, -1);
        sandbox->quarantined = state_is_quarantined(config->state, sandbox->config->name);
        if (sandbox->quarantined) {
            supervisor_send_quarantine(&daemon->supervisor, i, true, "");
            say("%s is still in quarantine", sandbox->config->name);
        }
    }
}

/* It is polled, since it may be under /proc/PID/root, be replaced, or not exist yet. */
static void check_hosts_files(void *context)
{
    struct daemon *daemon = context;
    for (uint32_t i = 0; i < daemon->gateway->sandboxes.count; i++) {
        const char *path = daemon->gateway->sandboxes.items[i].config->hosts_file;
        enum hosts_sighting sighting =
            daemon->hosts_versions[i].inode ? HOSTS_CHANGED : HOSTS_FIRST;
        int copy = path ? hosts_copy_if_changed(path, &daemon->hosts_versions[i]) : -1;
        if (copy >= 0)
            supervisor_send_hosts_file(&daemon->supervisor, i, sighting, copy);
        if (path && !timer_running(&daemon->hosts_timer))
            timer_start(&daemon->hosts_timer, HOSTS_POLL_MS);
    }
}

static void watch_hosts_files(struct daemon *daemon)
{
    struct gateway *gateway = daemon->gateway;
    daemon->hosts_versions =
        arena_zeroed(&gateway->arena, gateway->sandboxes.count * sizeof *daemon->hosts_versions);
    timer_init(&daemon->hosts_timer, check_hosts_files, daemon);
    check_hosts_files(daemon);
    for (size_t i = 0; i < gateway->sandboxes.count; i++)
        if (gateway->sandboxes.items[i].config->hosts_file && !daemon->hosts_versions[i].inode)
            say("warning: %s is not a plain file; it is watched once it is one",
                gateway->sandboxes.items[i].config->hosts_file);
}

static void on_quarantine(void *context, uint32_t sandbox, const char *cause)
{
    struct daemon *daemon = context;
    control_note_quarantine(&daemon->control, sandbox, cause);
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
    restore(daemon);
    watch_hosts_files(daemon);
    return listen_everywhere(daemon, error) && control_open(&daemon->control, supervisor, error) &&
           publish(daemon, error);
}

bool serve_gateway(struct gateway *gateway, bool *failed, struct error *error)
{
    struct daemon daemon = {.gateway = gateway, .signals = -1};
    supervisor_init(&daemon.supervisor, gateway, on_worker_end, &daemon);
    daemon.supervisor.on_quarantine = on_quarantine;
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
    control_close(&daemon.control);
    if (daemon.hosts_versions)
        timer_stop(&daemon.hosts_timer);
    watch_set(&daemon.signal_watch, false);
    file_close(&daemon.signals);
    supervisor_free(&daemon.supervisor);
    return started;
}
