#include "modes/run_environment.h"

#include <unistd.h>

#include "base/file.h"
#include "broker/credential_file.h"
#include "broker/roots.h"
#include "broker/source.h"

credential_list run_list_credentials(const struct sandbox *sandbox, struct arena *arena)
{
    credential_list credentials = {0};
    LEASE_EACH (lease, sandbox->definition) {
        struct credential *credential = VECTOR_ADD(arena, &credentials);
        *credential = sandbox_credential(lease);
        credential_set_value(credential, secret_reveal(supply_value(lease->supply)));
    }
    return credentials;
}

static const struct credential *credential_in(const credential_list *credentials, struct slice text)
{
    VECTOR_EACH (credential, credentials)
        if (credential_is_in(credential, text))
            return credential;
    return NULL;
}

bool run_check_arguments(const credential_list *credentials, char *const *command,
                         struct error *error)
{
    for (; *command; command++) {
        const struct credential *credential = credential_in(credentials, slice_of(*command));
        if (credential)
            return FAIL(error,
                        "the command line holds the real value of %s; let the sandbox expand it, "
                        "as in: sh -c '... $%s ...'",
                        credential->config->name, credential->config->name);
    }
    return true;
}

void run_write_environment(const struct sandbox *sandbox, const credential_list *credentials,
                           struct buffer *out, struct arena *arena, text_list *removed)
{
    struct environment environment = {arena};
    for (char **entry = environ; *entry; entry++) {
        struct slice name, value;
        slice_split(slice_of(*entry), '=', &name, &value);
        enum inheritance verdict =
            environment_judge(definition_policy(sandbox->definition), name, value);
        if (verdict == INHERIT && credential_in(credentials, value))
            verdict = WITHHOLD_SECRET;
        if (verdict == INHERIT)
            *VECTOR_ADD(arena, &environment.entries) = *entry;
        else if (verdict == WITHHOLD_SECRET)
            *VECTOR_ADD(arena, removed) = arena_text(arena, name);
    }
    environment_trust(&environment, roots_system_path());
    sandbox_export_masks(sandbox, &environment);
    VECTOR_EACH (entry, &environment.entries)
        buffer_add(out, slice_make(*entry, strlen(*entry) + 1));
}

bool run_show_masked_files(const credential_list *credentials, const struct hidden *hidden,
                           struct jail *jail, struct error *error)
{
    VECTOR_EACH (path, &hidden->masked) {
        SCOPED_BUFFER real = {.secret = true};
        SCOPED_BUFFER masked = {0};
        if (!file_read(*path, SOURCE_FILE_LIMIT, &real, error))
            return false;
        credential_file_mask(&masked, buffer_slice(&real), credentials);
        if (!jail_replace_file(jail, *path, buffer_slice(&masked), error))
            return false;
    }
    return true;
}

static void add_clause(struct buffer *line, const char *verb, const text_list *names,
                       const char *remedy)
{
    if (!names->count)
        return;
    buffer_printf(line, "%s%s", buffer_size(line) ? "; " : "", verb);
    VECTOR_EACH (name, names)
        buffer_printf(line, "%s %s", name == names->items ? "" : ",", *name);
    buffer_printf(line, " (%s)", remedy);
}

void run_announce(const struct hidden *hidden, const text_list *removed)
{
    SCOPED_BUFFER line = {0};
    add_clause(&line, "hid", &hidden->announced, "to show one: --expose PATH, or run.expose");
    add_clause(&line, "removed", removed, "to keep one: --keep-env NAME, or run.keep_env");
    if (buffer_size(&line))
        say("%s", buffer_text(&line));
}
