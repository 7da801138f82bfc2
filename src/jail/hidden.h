/* Works out which files the command may not see. mounts.c does the hiding. */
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
};

/* `own_paths` are the gateway's, and are covered unless exposed. */
void hidden_plan(struct arena *arena, const struct policy *policy, const text_list *own_paths,
                 struct hidden *hidden);
