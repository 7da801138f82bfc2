#include "gateway/control.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "gateway/state.h"
#include "http/http1.h"
#include "http/url.h"
#include "io/socket.h"
#include "io/stream.h"

enum { PATIENCE_MS = 10000 };

struct caller {
    TAILQ_ENTRY(caller) link;
    struct control *control;
    struct stream *stream;
    struct http1_scanner scanner;
    struct timer deadline;
    bool waiting; /* for the worker to have acted on this sandbox */
    uint32_t sandbox;
};

static struct gateway *gateway_of(const struct control *control)
{
    return control->supervisor->gateway;
}

/* Answers */

static void hang_up(void *context)
{
    struct caller *caller = context;
    TAILQ_REMOVE(&caller->control->callers, caller, link);
    timer_stop(&caller->deadline);
    stream_close(caller->stream, STREAM_CLOSED);
    free(caller);
}

static void answer(struct caller *caller, unsigned status, const struct buffer *json)
{
    SCOPED_BUFFER out = {0};
    buffer_printf(&out,
                  "HTTP/1.1 %u %s\r\nContent-Type: application/json\r\nContent-Length: "
                  "%zu\r\nConnection: close\r\n\r\n%.*s\n",
                  status, http_phrase(status), buffer_size(json) + 1,
                  SLICE_ARGS(buffer_slice(json)));
    stream_write(caller->stream, buffer_slice(&out));
    hang_up(caller);
}

static void object(struct caller *caller, unsigned status, const char *problem)
{
    SCOPED_BUFFER json = {0};
    jsonw_open(&json, NULL, '{');
    jsonw_text(&json, "error", problem);
    jsonw_close(&json, '}');
    answer(caller, status, &json);
}

static void describe(struct buffer *json, const struct sandbox *sandbox)
{
    jsonw_open(json, NULL, '{');
    jsonw_text(json, "name", sandbox->config->name);
    jsonw_bool(json, "quarantined", sandbox->quarantined);
    jsonw_close(json, '}');
}

/* Routes */

static void show_sandbox(struct caller *caller)
{
    SCOPED_BUFFER json = {0};
    describe(&json, &gateway_of(caller->control)->sandboxes.items[caller->sandbox]);
    answer(caller, 200, &json);
}

static void list_sandboxes(struct caller *caller)
{
    SCOPED_BUFFER json = {0};
    jsonw_open(&json, NULL, '{');
    jsonw_open(&json, "sandboxes", '[');
    VECTOR_EACH (sandbox, &gateway_of(caller->control)->sandboxes)
        describe(&json, sandbox);
    buffer_add_text(&json, "]}");
    answer(caller, 200, &json);
}

static bool keep(struct control *control, uint32_t index, bool quarantined, struct error *error)
{
    struct gateway *gateway = gateway_of(control);
    struct sandbox *sandbox = &gateway->sandboxes.items[index];
    bool kept =
        state_set_quarantined(gateway->config->state, sandbox->config->name, quarantined, error);
    sandbox->quarantined = quarantined || (!kept && sandbox->quarantined);
    return kept;
}

/* A quarantine that cannot be kept on the disk still holds while this gateway runs. */
static void set_quarantine(struct caller *caller, bool quarantined)
{
    SCOPED_ARENA arena = {0};
    struct ucred peer = {.uid = (uid_t)-1};
    struct error error;
    getsockopt(caller->stream->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    caller->waiting = keep(caller->control, caller->sandbox, quarantined, &error);
    if (caller->waiting || quarantined)
        supervisor_send_quarantine(caller->control->supervisor, caller->sandbox, quarantined,
                                   arena_printf(&arena, "uid:%u", peer.uid));
    if (!caller->waiting)
        object(caller, 500, error.text);
}

static void quarantine(struct caller *caller)
{
    set_quarantine(caller, true);
}

static void release(struct caller *caller)
{
    set_quarantine(caller, false);
}

static const struct route {
    const char *method, *path; /* a * is a sandbox's name */
    void (*serve)(struct caller *caller);
} ROUTES[] = {
    {"GET", "/v1/sandboxes", list_sandboxes},
    {"GET", "/v1/sandboxes/*", show_sandbox},
    {"POST", "/v1/sandboxes/*/quarantine", quarantine},
    {"POST", "/v1/sandboxes/*/release", release},
};

static bool find_sandbox(struct caller *caller, struct slice name)
{
    const struct gateway *gateway = gateway_of(caller->control);
    for (caller->sandbox = 0; caller->sandbox < gateway->sandboxes.count; caller->sandbox++)
        if (slice_is(name, gateway->sandboxes.items[caller->sandbox].config->name))
            return true;
    return false;
}

static void route(struct caller *caller, struct arena *arena, const struct http_message *request)
{
    enum { NAME_SEGMENT = 2 };
    struct segments path = segments_read(arena, url_path(request->target));
    for (const struct route *row = ROUTES; row < ROUTES + COUNT_OF(ROUTES); row++) {
        struct segments pattern = segments_read(arena, slice_of(row->path));
        if (!segments_surely_match(&pattern, &path))
            continue;
        if (!slice_is(request->method, row->method))
            object(caller, 405, arena_printf(arena, "this takes %s", row->method));
        else if (strchr(row->path, '*') && !find_sandbox(caller, path.literal.items[NAME_SEGMENT]))
            object(caller, 404,
                   arena_printf(arena, "there is no sandbox named `%.*s`",
                                SLICE_ARGS(path.literal.items[NAME_SEGMENT])));
        else
            row->serve(caller);
        return;
    }
    object(caller, 404, "there is no such route");
}

/* Life */

static void on_wake(void *context)
{
    struct caller *caller = context;
    SCOPED_ARENA arena = {0};
    struct http_message request;
    struct slice head;
    if (caller->waiting)
        return;
    enum parse parsed = http1_scan_head(&caller->scanner, stream_input(caller->stream), &head);
    const char *problem = parsed == PARSE_DONE ? http1_parse_request(&arena, head, &request)
                                               : caller->scanner.problem;
    if (problem)
        object(caller, 400, problem);
    else if (parsed == PARSE_DONE)
        route(caller, &arena, &request);
    else if (caller->stream->input_end)
        hang_up(caller);
}

static void on_accepted(void *context, int fd, const struct endpoint *peer)
{
    struct caller *caller = NEW(struct caller);
    caller->control = context;
    caller->stream = stream_adopt(fd, on_wake, caller);
    timer_init(&caller->deadline, hang_up, caller);
    timer_start(&caller->deadline, PATIENCE_MS);
    TAILQ_INSERT_TAIL(&caller->control->callers, caller, link);
}

void control_note_quarantine(struct control *control, uint32_t sandbox, const char *cause)
{
    const char *name = gateway_of(control)->sandboxes.items[sandbox].config->name;
    struct error error;
    if (cause) {
        say("%s is in quarantine for %s; to let it out: exitgate sandbox release %s", name, cause,
            name);
        if (!keep(control, sandbox, true, &error))
            say("warning: that will not outlive a restart: %s", error.text);
        return;
    }
    if (!control->path)
        return;
    /* The worker answers in the order in which it was asked. */
    struct caller *caller = TAILQ_FIRST(&control->callers);
    while (caller && !(caller->waiting && caller->sandbox == sandbox))
        caller = TAILQ_NEXT(caller, link);
    if (caller)
        show_sandbox(caller);
}

bool control_open(struct control *control, struct supervisor *supervisor, struct error *error)
{
    struct gateway *gateway = supervisor->gateway;
    const char *path = state_control_path(&gateway->arena, gateway->config);
    *control = (struct control){.supervisor = supervisor};
    TAILQ_INIT(&control->callers);
    if (!file_make_folders(path_folder(&gateway->arena, path), 0700, error))
        return false;

    mode_t mask = umask(0177);
    int fd = socket_bind_unix(path);
    umask(mask);
    /* Two gateways may share a state folder, and then only one has the usual socket. */
    if (fd < 0 && errno == EADDRINUSE && !gateway->config->control) {
        say("warning: another gateway has %s; to control this one, give it a `control` of its own",
            path);
        return true;
    }
    if (fd < 0)
        return FAIL(error, "cannot listen on %s: %m", path);
    control->path = path;
    listener_start(&control->listener, fd, on_accepted, control);
    return true;
}

void control_close(struct control *control)
{
    if (!control->path)
        return;
    unlink(control->path);
    listener_stop(&control->listener);
    for (struct caller *caller = TAILQ_FIRST(&control->callers), *next; caller; caller = next) {
        next = TAILQ_NEXT(caller, link);
        hang_up(caller);
    }
}
