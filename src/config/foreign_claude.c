/*
 * Claude Code's settings, for what they let a sandboxed command do. `sandbox` is in the form of
 * sandbox-runtime, and the WebFetch(domain:HOST) rules of `permissions` join its lists.
 */
#include "base/file.h"
#include "config/foreign_srt.h"

bool foreign_is_claude(const struct draft *draft)
{
    return (foreign_get(draft->root, "sandbox")->kind == NODE_MAP ||
            foreign_get(draft->root, "permissions")->kind == NODE_MAP) &&
           srt_is_json(draft);
}

static bool read_permissions(struct srt *srt, const char *key, struct error *error)
{
    struct draft *draft = srt->draft;
    const struct node *list = foreign_get(foreign_get(draft->root, "permissions"), key);
    bool allows = strcmp(key, "allow") == 0, denies = strcmp(key, "deny") == 0;
    size_t others = 0;
    VECTOR_EACH (rule, &list->children) {
        struct slice host = slice_of(rule->text);
        const char *problem = NULL;
        if (!(allows || denies) || !slice_drop_prefix(&host, "WebFetch(domain:") ||
            !slice_drop_suffix(&host, ")"))
            others++;
        else if (allows)
            srt_allow(srt, slice_trim(host), &rule->place);
        else if ((problem = srt_deny(srt, slice_trim(host), &rule->place)))
            return foreign_fail_deny(&rule->place, problem, error);
    }
    if (others)
        foreign_note(draft, &list->place, "%s`permissions.%s` has %zu %s for Claude Code's tools%s",
                     allows ? "" : "not enforced: ", key, others, others == 1 ? "rule" : "rules",
                     allows ? ", which a policy has no use for" : "");
    return true;
}

/* Returns whether the settings are a project's, whose paths start above their .claude folder. */
static bool find_folder(struct srt *srt)
{
    struct arena *arena = srt->draft->arena;
    const char *folder = srt->folder = path_folder(arena, srt->draft->source->path);
    const char *real = path_real(arena, folder);
    const char *users = path_real(arena, path_resolve(arena, "/", "~/.claude"));
    if (!real || slice_is(slice_of(users), real))
        return false;
    const char *named = strcmp(path_name(folder), ".claude") == 0 ? folder : real;
    if (strcmp(path_name(named), ".claude") != 0)
        return false;
    srt->folder = path_folder(arena, named);
    return true;
}

bool foreign_read_claude(struct draft *draft, struct error *error)
{
    /* The last three only say when Claude Code uses its sandbox, and ours is always used. */
    static const char *const KEYS[] = {"enabled",
                                       "network",
                                       "filesystem",
                                       "credentials",
                                       "autoAllowBashIfSandboxed",
                                       "allowUnsandboxedCommands",
                                       "failIfUnavailable",
                                       NULL};
    static const char *const LISTS[] = {"allow", "deny", "ask", NULL};
    const struct node *sandbox = foreign_get(draft->root, "sandbox");
    struct srt srt = {draft, sandbox, .of_claude = true};
    bool of_project = find_folder(&srt);
    if (of_project)
        srt.no_masks = "Claude Code takes no masks from a project's settings";
    else if (!node_get(foreign_get(sandbox, "network"), "tlsTerminate"))
        srt.no_masks = "Claude Code sends it nowhere without `tlsTerminate`";
    srt.skips_files =
        !of_project && foreign_says(foreign_get(sandbox, "filesystem"), "disabled", "true");

    bool enabled = foreign_says(sandbox, "enabled", "true");
    srt.limits_writes = !srt.skips_files && (enabled || node_get(sandbox, "filesystem"));
    if (!enabled)
        foreign_note(draft, NULL, "it does not enable the sandbox, but its rules are carried over");
    if (srt.limits_writes) {
        struct srt working = {draft, .folder = ".", .limits_writes = true};
        srt_add_writable(&working, ".", NULL);
        srt.limits_writes = working.limits_writes;
    }
    foreign_note_other_keys(draft, sandbox, KEYS);
    foreign_note_other_keys(draft, foreign_get(draft->root, "permissions"), LISTS);
    if (!srt_read_allowed(&srt, error))
        return false;
    for (const char *const *list = LISTS; *list; list++)
        if (!read_permissions(&srt, *list, error))
            return false;
    return srt_read_rest(&srt, error);
}
