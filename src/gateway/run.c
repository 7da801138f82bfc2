#include "gateway/run.h"

#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "broker/roots.h"
#include "firewall/capture.h"
#include "gateway/run_environment.h"
#include "gateway/run_trust.h"
#include "gateway/state.h"
#include "gateway/supervisor.h"
#include "io/socket.h"
#include "jail/job.h"

struct run {
    struct gateway *gateway;
    struct sandbox *sandbox;
    const struct run_options *options;
    struct hidden hidden;
    struct jail jail;
    struct job job;
    bool job_started;
    struct supervisor supervisor;
};

static const char *new_record_path(struct arena *arena, const char *state)
{
    char started[sizeof "20261225T040000Z"];
    time_t now = time(NULL);
    struct tm fields;
    strftime(started, sizeof started, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &fields));
    uint32_t tag = 0;
    memory_randomize(&tag, sizeof tag);
    return arena_printf(arena, "%s/%s-%08x.jsonl", state_runs_folder(arena, state), started, tag);
}

static bool check_publication(struct run *run, const struct publication *publication,
                              struct error *error)
{
    struct host loopback = host_of_address(&ADDRESS_LOOPBACK_V4);
    struct query query = {&loopback, publication->port};
    if (publication->port == CAPTURE_PROXY_PORT || publication->port == CAPTURE_DNS_PORT)
        return FAIL(error, "--publish: port %u inside is the gateway's own", publication->port);
    if (rules_decide(run->sandbox->rules, &(struct guard){0}, &query).reason == REASON_ALLOWED)
        return FAIL(error, "--publish: a rule makes port %u inside lead to the host's localhost",
                    publication->port);
    *VECTOR_ADD(&run->gateway->arena, &run->gateway->guard.listeners) = publication->outside;
    return true;
}

static bool publish_ports(struct run *run, struct error *error)
{
    VECTOR_EACH (publication, &run->sandbox->config->published) {
        int fd = socket_bind(&publication->outside, SOCK_STREAM);
        if (fd < 0)
            return FAIL(error, "--publish: cannot listen on %s: %m",
                        endpoint_format(&publication->outside).text);
        supervisor_send_socket(&run->supervisor, 0, SOCKET_PUBLISHED, fd);
    }
    return true;
}

/* Everything that comes before the first fork. */
static bool prepare(struct run *run, struct error *error)
{
    struct gateway *gateway = run->gateway;
    struct arena *arena = &gateway->arena;
    const char *state = gateway->config->state;
    const char *record = run->options->record_path;
    VECTOR_EACH (publication, &run->sandbox->config->published)
        if (!check_publication(run, publication, error))
            return false;
    if (!roots_read(&gateway->config->upstream.ca_files, &gateway->roots, error))
        return false;
    if (!record_file_open(&run->supervisor.record, record ? record : new_record_path(arena, state),
                          error))
        return record ? false
                      : FAIL(error, "%s; choose another place with --log FILE", error->text);

    /* Only what exists can be hidden, and the helper may keep a token there later. */
    VECTOR_EACH (credential, &run->sandbox->credentials)
        if (credential->lender->source.kind == SOURCE_HELPER &&
            !file_make_folders(state_private_folder(arena, state), 0700, error))
            return false;

    text_list own_paths = {0};
    if (gateway->config->control)
        *VECTOR_ADD(arena, &own_paths) = gateway->config->control;
    if (gateway->config->ca_key)
        *VECTOR_ADD(arena, &own_paths) = gateway->config->ca_key;
    *VECTOR_ADD(arena, &own_paths) = state_private_folder(arena, state);
    *VECTOR_ADD(arena, &own_paths) = state_runs_folder(arena, state);
    hidden_plan(arena, rules_policy(run->sandbox->rules), &own_paths, &run->hidden);
    return true;
}

static bool fork_children(struct run *run, struct error *error)
{
    struct jail_plan plan = {.command = run->options->command,
                             .policy = rules_policy(run->sandbox->rules),
                             .guard = &run->gateway->guard,
                             .hidden = &run->hidden,
                             .publishes = run->sandbox->config->published.count > 0};
    if (!roots_system_path())
        return FAIL(error, "there is no %s to add the gateway's CA to; install ca-certificates",
                    ROOTS_SYSTEM_PATHS[0]);
    return jail_create(&run->jail, &plan, error) &&
           supervisor_fork_worker(&run->supervisor, !run->options->quiet, error);
}

/* The supervisor keeps the value too, to find it in the command's arguments, variables and files.
 */
static bool make_mask(void *context, const struct sandbox *sandbox, struct credential *credential,
                      const struct secret *real, struct error *error)
{
    struct run *run = context;
    const char *name = credential->config->name;
    const struct mask_shape *shape =
        mask_fixed_shape(credential->config, credential_signs(credential));
    SCOPED_BUFFER mask = {0};
    struct mask_key key;
    memory_randomize(&key, sizeof key);
    if (shape)
        mask_derive_in_shape(&mask, &key, sandbox->config->name, name, shape);
    else
        mask_derive(&mask, &key, sandbox->config->name, name, real);
    credential_set_mask(credential, arena_text(&run->gateway->arena, buffer_slice(&mask)));
    credential_set_value(credential, secret_reveal(real));
    return true;
}

/* The CA and the masks are new for each run, and never touch the disk. */
static bool make_secrets(struct run *run, struct error *error)
{
    struct supervisor *supervisor = &run->supervisor;
    supervisor->shares_files = true;
    return supplies_open(supervisor, error) &&
           supervisor_send_credentials(supervisor, make_mask, run, error) &&
           run_check_arguments(run->sandbox, run->options->command, error) &&
           (supervisor->authority = authority_generate(error));
}

static void pass_socket(void *context, enum jail_socket kind, int fd)
{
    static const enum socket_role ROLES[] = {[JAIL_PROXY] = SOCKET_CAPTURED,
                                             [JAIL_DNS_UDP] = SOCKET_DNS_UDP,
                                             [JAIL_DNS_TCP] = SOCKET_DNS_TCP,
                                             [JAIL_PACKET_LOG] = SOCKET_PACKET_LOG,
                                             [JAIL_FACTORY] = SOCKET_FACTORY};
    struct run *run = context;
    supervisor_send_socket(&run->supervisor, 0, ROLES[kind], fd);
}

/* If the worker fails first, the command goes on with no network: killing it could lose work. */
static void on_either_end(void *context)
{
    struct run *run = context;
    if (run->job.ended)
        supervisor_stop(&run->supervisor);
    if (run->job.ended && !run->supervisor.worker)
        loop_stop();
}

static void on_hosts_file(void *context, enum hosts_sighting sighting, int copy)
{
    struct run *run = context;
    supervisor_send_hosts_file(&run->supervisor, 0, sighting, copy);
}

/* Nobody is there to release it. */
static void on_quarantine(void *context, uint32_t sandbox, const char *cause)
{
    struct run *run = context;
    job_kill(&run->job);
    say("the sandbox is in quarantine for %s, and its command was stopped", cause);
}

static bool launch(struct run *run, struct error *error)
{
    if (!jail_await(&run->jail, pass_socket, run, error) ||
        !supervisor_await_worker(&run->supervisor, error) ||
        !run_show_trust(&run->supervisor, &run->jail, error) ||
        !run_show_masked_files(run->sandbox, &run->hidden, &run->jail, error))
        return false;

    SCOPED_BUFFER environment = {0};
    text_list removed = {0};
    run_write_environment(run->sandbox, roots_system_path(), &environment, &run->gateway->arena,
                          &removed);
    if (!run->options->quiet)
        run_announce(&run->hidden, &removed);
    for (size_t i = 0; !run->options->quiet && i < run->hidden.missing.count; i++)
        say("warning: %s does not exist, so it will not be hidden or masked",
            run->hidden.missing.items[i]);
    VECTOR_EACH (path, &run->hidden.at_risk)
        say("warning: %s is in a folder that the command works in, so if it is replaced, the new "
            "file is visible for a moment; give it a folder of its own",
            *path);

    job_start(&run->job, &run->jail, on_either_end, on_hosts_file, run);
    run->job_started = true;
    return jail_launch(&run->jail, buffer_slice(&environment), error);
}

/* Returns 0 once the command is running. */
static enum run_failure start(struct run *run, struct error *error)
{
    if (!prepare(run, error))
        return RUN_BAD_INPUT;
    if (!fork_children(run, error))
        return RUN_NO_ISOLATION;
    if (!make_secrets(run, error) || !publish_ports(run, error))
        return RUN_BAD_INPUT;
    return launch(run, error) ? 0 : RUN_NO_ISOLATION;
}

int run_gateway(struct gateway *gateway, const struct run_options *options)
{
    struct run run = {.gateway = gateway,
                      .sandbox = &gateway->sandboxes.items[0],
                      .options = options,
                      .jail.link = -1};
    supervisor_init(&run.supervisor, gateway, on_either_end, &run);
    run.supervisor.on_quarantine = on_quarantine;
    struct error error;
    enum run_failure failure = start(&run, &error);
    if (failure) {
        say("%s%s", failure == RUN_NO_ISOLATION ? "the command was not run: " : "", error.text);
        if (!options->record_path && run.supervisor.record.fd >= 0)
            unlink(run.supervisor.record.path);
    } else {
        process_release_input_and_output();
        loop_run();
    }
    if (run.job_started)
        job_stop(&run.job);
    jail_destroy(&run.jail);
    supervisor_free(&run.supervisor);
    return failure ? W_EXITCODE((int)failure, 0) : run.job.status;
}
