/* What the commands share: their table, their flags and their exit statuses. */
#pragma once

#include "gateway/gateway.h"

enum { EXIT_YES = 0, EXIT_NO = 1, EXIT_USAGE = 2 };

/* Each takes the words after its own name, ending with NULL, and returns the exit status. */
int command_run(char **words);
int command_serve(char **words);
int command_check(char **words);
int command_sandbox(char **words);
int command_log(char **words);

/* Exactly one of `set`, `value` and `values` says where a flag goes. */
struct flag {
    const char *name; /* without its dashes */
    char letter;
    const char *value_name;
    const char *help;
    bool *set;
    const char **value;
    text_list *values;
};

struct syntax {
    const char *usage, *summary, *example;
    const struct flag *flags; /* ending with a zeroed row */
    bool command_follows;     /* the first word that is no flag ends the flags */
};

/* Adds the words that are no flags to `operands`. For --help, it prints the help and exits. */
MUST_CHECK bool cli_parse(const struct syntax *syntax, char **words, struct arena *arena,
                          text_list *operands, struct error *error);

/* Says what went wrong, and returns `status`. */
int cli_fail(const struct error *error, int status);

/* Writes to stdout. */
bool cli_print(const struct buffer *text);

/* The flags by which `run`, `check` and `serve` are given a policy. */
struct policy_flags {
    const char *config, *policy;
    text_list allow, secret;
};

#define CONFIG_FLAG(target)                                                                        \
    {                                                                                              \
        "config", 'c', "FILE", "the gateway file", .value = (target)                               \
    }
#define POLICY_FLAGS(flags)                                                                        \
    {"policy", 'p', "FILE", "the policy; without one, nothing is allowed",                         \
     .value = &(flags)->policy},                                                                   \
        CONFIG_FLAG(&(flags)->config),                                                             \
        {"allow", 0, "RULE", "also allow this, such as example.org, example.org:22 or @npm",       \
         .values = &(flags)->allow},                                                               \
    {                                                                                              \
        "secret", 0, "VAR@HOST", "mask the variable, and swap it back for HOST[,HOST] only",       \
            .values = &(flags)->secret                                                             \
    }

/* Returns NULL on failure. */
struct policy *cli_load_policy(const struct policy_flags *flags, struct error *error);
