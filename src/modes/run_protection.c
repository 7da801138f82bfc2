#include "modes/run_protection.h"

#include <stdlib.h>

#include "base/file.h"
#include "gateway/state.h"

/* A state folder that the command works in can only have its precious parts hidden. */
static void add_state(struct arena *arena, text_list *paths, const char *state)
{
    const char *real = path_real(arena, state), *working = path_real(arena, "."),
               *home = path_home();
    if (real && ((working && path_within(working, real)) || (home && path_within(home, real)))) {
        *VECTOR_ADD(arena, paths) = state_private_folder(arena, state);
        *VECTOR_ADD(arena, paths) = state_runs_folder(arena, state);
    } else if (real) {
        *VECTOR_ADD(arena, paths) = state;
    }
}

static text_list list_own_paths(struct arena *arena, const struct gateway_config *config)
{
    const char *xdg = getenv("XDG_STATE_HOME");
    text_list paths = {0};
    hidden_add(arena, &paths, config->control);
    hidden_add(arena, &paths, config->ca_key);
    hidden_add(arena, &paths, config->mask_key);
    add_state(arena, &paths, config->state);
    if (xdg && xdg[0] == '/')
        add_state(arena, &paths, arena_printf(arena, "%s/exitgate", xdg));
    add_state(arena, &paths, path_resolve(arena, "/", "~/.local/state/exitgate"));
    add_state(arena, &paths, "/var/lib/exitgate");
    add_state(arena, &paths, "/var/log/exitgate");
    add_state(arena, &paths, "/run/exitgate");
    return paths;
}

static void guard_settings(struct arena *arena, struct hidden *hidden,
                           const struct gateway *gateway, const struct policy *policy)
{
    const struct gateway_config *config = gateway->config;
    const char *const files[] = {config->path, config->audit.file, config->ca_certificate,
                                 path_real(arena, "/proc/self/exe"), source_helper_path(arena)};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        hidden_guard(arena, hidden, files[i]);
    VECTOR_EACH (path, &policy->named_files)
        hidden_guard(arena, hidden, *path);
    VECTOR_EACH (path, &config->upstream.ca_files)
        hidden_guard(arena, hidden, *path);
    VECTOR_EACH (sandbox, &config->sandboxes)
        hidden_guard(arena, hidden, sandbox->policy_path);

    VECTOR_EACH (secret, &policy->secrets)
        hidden_guard_command(arena, hidden, &secret->source);
    VECTOR_EACH (secret, &config->secrets)
        hidden_guard_command(arena, hidden, &secret->source);
    VECTOR_EACH (sink, &config->alerts)
        hidden_guard_command(arena, hidden, sink);
}

bool run_plan_protection(struct gateway *gateway, const struct definition *definition,
                         const char *record, const char *control, struct hidden *hidden,
                         struct error *error)
{
    struct arena *arena = &gateway->arena;
    const struct policy *policy = definition_policy(definition);
    /* Only what exists can be hidden, and a socket, a key or a token may be put there later. */
    bool exists =
        file_make_folders(state_private_folder(arena, gateway->config->state), 0700, error);
    LEASE_EACH (lease, definition)
        if (!exists && lease->supply->config.source.kind == SOURCE_HELPER)
            return false;

    text_list own_paths = list_own_paths(arena, gateway->config);
    hidden_plan(arena, policy, &own_paths, hidden);
    /* The socket is covered when it appears, which is before the command starts. */
    const char *folder = control ? path_real(arena, path_folder(arena, control)) : NULL;
    if (folder) {
        hidden_add(arena, &own_paths, control);
        hidden_add(arena, &hidden->covered,
                   path_resolve(arena, folder, arena_printf(arena, "./%s", path_name(control))));
    }
    /* What was moved away in one run would be in view in the next. */
    const text_list *const kept[] = {&own_paths, &hidden->covered, &hidden->followed,
                                     &hidden->masked};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        VECTOR_EACH (path, kept[i])
            hidden_pin(arena, hidden, *path);
    guard_settings(arena, hidden, gateway, policy);
    hidden_guard(arena, hidden, record);
    return hidden_plan_writes(arena, hidden, &policy->run.write, error);
}
