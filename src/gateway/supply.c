#include "gateway/supply.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "gateway/state.h"
#include "gateway/supervisor.h"

enum {
    SECOND = 1000,
    FILE_FRESH_MS = 20, /* so that a busy worker does not ask for each request */
    USUAL_TIMEOUT_MS = 30 * SECOND,
    VAULT_REFRESH_MS = 60 * SECOND,
    LONGEST_LEAD_MS = 300 * SECOND, /* before a value expires, or a quarter of its life */
    LONGEST_RETRY_MS = 60 * SECOND,
    LONGEST_TIMER_MS = 24 * 3600 * SECOND,
};

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static unsigned timeout_of(const struct supply *supply)
{
    unsigned seconds = supply->config->source.timeout_seconds;
    return seconds ? seconds * SECOND : USUAL_TIMEOUT_MS;
}

struct supply *supply_of(const struct supervisor *supervisor, const struct secret_config *lender)
{
    return table_get(&supervisor->supply_table, slice_make(&lender, sizeof(void *)));
}

/* Telling the worker */

static void add_time(struct buffer *out, int64_t time)
{
    buffer_add_number(out, (uint32_t)(time >> 32), 4);
    buffer_add_number(out, (uint32_t)time, 4);
}

void supply_announce(const struct supply *supply, bool with_value)
{
    int64_t now = clock_milliseconds();
    int64_t fresh_until = supply->first_file          ? now + FILE_FRESH_MS
                          : supply->valid_until > now ? supply->valid_until
                          : supply->retry_at > now    ? supply->retry_at
                                                      : CREDENTIAL_FOREVER;
    VECTOR_EACH (borrower, &supply->borrowers) {
        const struct sandbox *sandbox =
            &supply->supervisor->gateway->sandboxes.items[borrower->sandbox];
        SCOPED_BUFFER body = {.secret = true};
        buffer_add_number(&body, borrower->sandbox, 4);
        buffer_add_number(&body, borrower->index, 2);
        add_time(&body, supply->valid_until);
        add_time(&body, fresh_until);
        buffer_add_counted(&body, slice_of(sandbox->credentials.items[borrower->index].mask), 2);
        buffer_add_counted(&body, with_value ? secret_reveal(supply->value) : SLICE(""), 2);
        supervisor_tell(supply->supervisor, SUPERVISOR_CREDENTIAL, &body, -1);
    }
}

/* Fetching */

static void schedule(struct supply *supply, int64_t lifetime_ms)
{
    const struct source_config *source = &supply->config->source;
    int64_t wait = source->refresh_seconds ? (int64_t)source->refresh_seconds * SECOND : INT64_MAX;
    if (!source->refresh_seconds && source->kind == SOURCE_HELPER && !lifetime_ms &&
        strcmp(source->name, "vault") == 0)
        wait = VAULT_REFRESH_MS;
    if (lifetime_ms)
        wait = least(wait, lifetime_ms - least(lifetime_ms / 4, LONGEST_LEAD_MS));
    if (wait < INT64_MAX && source_runs_program(source))
        timer_start(&supply->timer, (unsigned)least(wait, LONGEST_TIMER_MS));
}

/* Returns whether the value is a new one. */
static bool keep(struct supply *supply, struct fetched fetched)
{
    bool changed =
        !supply->value || !slice_equal(secret_reveal(supply->value), secret_reveal(fetched.value));
    secret_free(supply->value);
    supply->value = fetched.value;
    supply->valid_until =
        fetched.lifetime_ms ? clock_milliseconds() + fetched.lifetime_ms : CREDENTIAL_FOREVER;
    supply->failures = 0;
    schedule(supply, fetched.lifetime_ms);
    return changed;
}

static void blame(const struct supply *supply, struct error *error)
{
    place_error(error, &supply->config->place, "secret %s: %s",
                secret_config_shown_name(supply->config), error->text);
}

static void conclude(struct supply *supply, bool fetched_well, struct fetched fetched,
                     struct error *error)
{
    if (fetched_well) {
        supply_announce(supply, keep(supply, fetched));
        return;
    }
    int64_t wait = least((int64_t)SECOND << least(supply->failures, 16), LONGEST_RETRY_MS);
    supply->retry_at = clock_milliseconds() + SECOND;
    if (source_runs_program(&supply->config->source))
        timer_start(&supply->timer, (unsigned)wait);
    blame(supply, error);
    if (supply->failures++ == 0)
        say("warning: %s; its last value serves until it expires", error->text);
    supply_announce(supply, false);
}

static bool start_child(struct supply *supply, struct error *error)
{
    SCOPED_ARENA arena = {0};
    const struct gateway_config *config = supply->supervisor->gateway->config;
    supply->started_at = clock_milliseconds();
    return source_start(&supply->config->source, &config->upstream,
                        state_tokens_folder(&arena, config->state), &supply->child, error);
}

static void on_child_end(void *context)
{
    struct supply *supply = context;
    struct fetched fetched = {0};
    struct error error;
    watch_set(&supply->child_watch, false);
    timer_stop(&supply->timer);
    bool fetched_well =
        source_finish(&supply->config->source, &supply->child, supply->value, &fetched, &error);
    conclude(supply, fetched_well, fetched, &error);
}

static void on_timer(void *context)
{
    struct supply *supply = context;
    struct error error;
    if (supply->child.pid && child_hurry(&supply->child)) {
        timer_start(&supply->timer, CHILD_GRACE_MS);
    } else if (supply->child.pid) {
        on_child_end(supply);
    } else if (start_child(supply, &error)) {
        watch_init(&supply->child_watch, supply->child.ended, EV_READ, on_child_end, supply);
        watch_set(&supply->child_watch, true);
        timer_start(&supply->timer, timeout_of(supply));
    } else {
        conclude(supply, false, (struct fetched){0}, &error);
    }
}

/* A command under `run` could point a link at a file that is hidden from it, to have that sent. */
static bool may_read_again(const struct supply *supply, struct error *error)
{
    SCOPED_ARENA arena = {0};
    const char *path = supply->config->source.name, *real = path_real(&arena, path);
    struct stat status;
    if (!real || stat(real, &status) != 0 || !S_ISREG(status.st_mode))
        return FAIL(error, "%s is no longer a file", path);
    if (!supply->supervisor->shares_files || strcmp(real, supply->first_file) == 0)
        return true;
    const char *folder = path_folder(&arena, path), *home = path_home(),
               *working = path_real(&arena, ".");
    return (path_within(real, folder) && !(home && path_within(home, folder)) &&
            !(working && path_within(working, folder))) ||
           FAIL(error, "%s now leads to another folder, which the command could have arranged",
                path);
}

void supply_refresh(struct supply *supply)
{
    int64_t now = clock_milliseconds();
    struct fetched fetched = {0};
    struct error error;
    if (supply->first_file) {
        bool read = may_read_again(supply, &error) && source_read(supply->config, &fetched, &error);
        conclude(supply, read, fetched, &error);
    } else if (now < supply->valid_until || now < supply->retry_at ||
               !source_runs_program(&supply->config->source)) {
        supply_announce(supply, false);
    } else if (!supply->child.pid) {
        on_timer(supply);
    }
}

/* Life */

static void subscribe(struct supervisor *supervisor, const struct credential *credential,
                      struct borrower borrower)
{
    struct arena *arena = &supervisor->gateway->arena;
    struct supply *supply = supply_of(supervisor, credential->lender);
    if (!supply) {
        supply = *VECTOR_ADD(arena, &supervisor->supplies) = ARENA_NEW(arena, struct supply);
        *supply = (struct supply){supervisor, credential->lender};
        timer_init(&supply->timer, on_timer, supply);
        table_put(&supervisor->supply_table, slice_make(&supply->config, sizeof(void *)), supply);
    }
    *VECTOR_ADD(arena, &supply->borrowers) = borrower;
}

static bool fetch_first(struct supply *supply, struct error *error)
{
    const struct source_config *source = &supply->config->source;
    struct fetched fetched;
    struct stat status;
    if (source_runs_program(source)) {
        int64_t left = supply->started_at + timeout_of(supply) - clock_milliseconds();
        poll(&(struct pollfd){supply->child.ended, POLLIN}, 1,
             left < 0 ? 0 : (int)least(left, LONGEST_TIMER_MS));
    }
    if (!(source_runs_program(source) ? source_finish(source, &supply->child, NULL, &fetched, error)
                                      : source_read(supply->config, &fetched, error)))
        return false;
    if (source->kind == SOURCE_FILE && stat(source->name, &status) == 0 && S_ISREG(status.st_mode))
        supply->first_file = path_real(&supply->supervisor->gateway->arena, source->name);
    keep(supply, fetched);
    return true;
}

bool supplies_open(struct supervisor *supervisor, struct error *error)
{
    enum { SIDE_BY_SIDE = 16 };
    const struct gateway *gateway = supervisor->gateway;
    for (uint32_t i = 0; i < gateway->sandboxes.count; i++)
        for (size_t j = 0; j < gateway->sandboxes.items[i].credentials.count; j++)
            subscribe(supervisor, &gateway->sandboxes.items[i].credentials.items[j],
                      (struct borrower){i, (uint16_t)j});

    for (size_t started = 0, done = 0; done < supervisor->supplies.count;) {
        bool starting = started < supervisor->supplies.count && started < done + SIDE_BY_SIDE;
        struct supply *supply = supervisor->supplies.items[starting ? started++ : done++];
        bool well =
            starting ? !source_runs_program(&supply->config->source) || start_child(supply, error)
                     : fetch_first(supply, error);
        if (!well) {
            blame(supply, error);
            return false;
        }
    }
    return true;
}

void supplies_close(struct supervisor *supervisor)
{
    VECTOR_EACH (item, &supervisor->supplies) {
        struct supply *supply = *item;
        watch_set(&supply->child_watch, false);
        timer_stop(&supply->timer);
        if (supply->child.pid)
            child_finish(&supply->child, NULL, NULL);
        secret_free(supply->value);
    }
    supervisor->supplies.count = 0;
    table_free(&supervisor->supply_table, NULL);
}
