/* Works out which files the command may not see or change. mounts.c does the hiding. */
#pragma once

#include "config/policy.h"

/* Every path is absolute. Those that are mounted on are free of links, but for a sealed name. */
struct hidden {
    text_list covered;   /* shown as empty */
    text_list exposed;   /* shown as they are, though a folder above them is covered */
    text_list sealed;    /* secrets' files, whose folder is shown without them */
    text_list followed;  /* secrets' files as the policy names them, links and all */
    text_list masked;    /* sealed or covered too, and then shown with other contents */
    text_list missing;   /* what `hide` or `mask` names, but does not exist */
    text_list announced; /* the usual credential files among `covered`, for telling the user */
    text_list at_risk; /* secrets' files that can only be covered: the command works beside them */

    const char *session;    /* the user's runtime folder, shown as a new empty one; or NULL */
    text_list guarded;      /* read-only */
    text_list pinned;       /* folders and links that lead to those: neither renamed nor removed */
    text_list writable;     /* if there are any, all else is read-only */
    text_list temporary;    /* and these are new and empty */
    text_list repositories; /* their .git folders */
};

/* `own_paths` are the gateway's, and are covered unless exposed. */
void hidden_plan(struct arena *arena, const struct policy *policy, const text_list *own_paths,
                 struct hidden *hidden);

/* guarded.c. Each of these takes any path, and ignores one that does not exist. */

void hidden_pin(struct arena *arena, struct hidden *hidden, const char *path);
void hidden_guard(struct arena *arena, struct hidden *hidden, const char *path);

/* Guards the programs and scripts that a command names, and the folders where the PATH finds them.
 */
void hidden_guard_command(struct arena *arena, struct hidden *hidden,
                          const struct source_config *source);

/* The PATH for such commands, without the folders that could be given a program of the same name.
 */
const char *hidden_safe_search_path(struct arena *arena, const struct hidden *hidden);

/* For `run.write`. It fails for what is no folder. */
MUST_CHECK bool hidden_plan_writes(struct arena *arena, struct hidden *hidden,
                                   const text_list *folders, struct error *error);

/* repositories.c */

/* Guards the hooks and settings of those in the folder and one level down, and of their submodules.
 */
void hidden_guard_repositories(struct arena *arena, struct hidden *hidden, const char *folder);

/* A file that does not exist yet cannot be guarded, only undone: when it appears, and at the end.
 */
void hidden_check_repositories(const struct hidden *hidden, bool is_last);

/* Adds what is not NULL and not there yet. */
void hidden_add(struct arena *arena, text_list *list, const char *path);
