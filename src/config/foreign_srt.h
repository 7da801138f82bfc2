/* sandbox-runtime's settings, which Claude Code's hold under `sandbox`. Private to config/. */
#pragma once

#include "config/foreign_draft.h"

struct srt {
    struct draft *draft;
    const struct node *settings;
    const char *folder;   /* that relative paths start from */
    const char *no_masks; /* why no credential may be masked, or NULL */
    bool of_claude;     /* which takes any wildcard, and no `allowRead` or `allowWrite` for hosts */
    bool limits_writes; /* only `allowWrite` and what is in the draft are writable */
    foreign_rules domains; /* of `allowedDomains`, the only hosts that a credential goes to */
    bool skips_files;      /* `filesystem` is switched off */
};

bool srt_is_json(const struct draft *draft);

/* Adds an entry of `allowedDomains`, or a note. */
void srt_allow(struct srt *srt, struct slice text, const struct place *place);

/* Adds an entry of `deniedDomains`, after all that is allowed. Returns NULL, or what is wrong. */
const char *srt_deny(struct srt *srt, struct slice text, const struct place *place);

/* The settings are read in two steps, between which Claude Code adds its own rules. */
MUST_CHECK bool srt_read_allowed(struct srt *srt, struct error *error);
MUST_CHECK bool srt_read_rest(struct srt *srt, struct error *error);

MUST_CHECK bool srt_read_filesystem(struct srt *srt, struct error *error);
MUST_CHECK bool srt_read_credentials(struct srt *srt, struct error *error);

/* Its target is a struct srt. */
node_reader srt_read_hidden;

/* Lets the command write in a folder. */
void srt_add_writable(struct srt *srt, const char *path, const struct place *place);

/* Whether `outer` matches every host that `inner` does, whatever their ports. */
bool srt_covers(const struct pattern *outer, const struct pattern *inner);
