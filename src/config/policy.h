/*
 * A policy as checked values: its files, with all that they extend, and the flags that add to it.
 *
 * Loading never runs a secret's source. rules_compile() makes the checks that need the whole.
 */
#pragma once

#include "base/table.h"
#include "config/pattern.h"
#include "config/request_limits.h"

/* Each layer is judged by itself, so that a later one can only add. */
enum layer {
    LAYER_OWN,      /* the policy's files */
    LAYER_ADDED,    /* presets and --allow */
    LAYER_FALLBACK, /* --secret, where no other rule matches */
};

/* The types of DNS record, besides addresses, that a rule can have served. */
enum { SERVES_TXT = 1, SERVES_SRV = 2 };

struct rule {
    struct pattern pattern;
    struct place place;
    const char *label; /* the record's `rule` */
    enum layer layer;
    bool deny;
    bool raw; /* protocol: tcp */
    enum { INSPECT_UNSET, INSPECT_NO, INSPECT_YES } inspect;
    range_list private;
    const struct request_limits *limits; /* NULL if it is about the host as a whole */
    unsigned serves;
    const char *hint;
};

/* An entry of `hosts`. */
struct pin {
    const char *name;
    struct place place;
    address_list addresses;
};

enum source_kind { SOURCE_NONE, SOURCE_ENV, SOURCE_FILE };

struct secret_config {
    const char *name;
    struct place place;
    enum source_kind source;
    const char *source_name; /* the variable, or the file's absolute path */
    VECTOR(struct pattern) hosts;
};

struct run_config {
    text_list hide, expose; /* absolute paths */
    text_list keep_env;     /* names, which may hold * */
};

struct policy {
    struct arena arena;
    VECTOR(struct rule) rules;
    VECTOR(struct pin) pins;
    VECTOR(struct secret_config) secrets;
    struct run_config run;
    bool inspect_all;
    bool secretive;   /* explain: false */
    text_list files;  /* that it was read from */
    uint32_t presets; /* that it has, a bit each */
    char digest[17];  /* changes with any file or flag */
};

/* An empty policy, which allows nothing. */
struct policy *policy_create(void);
void policy_free(struct policy *policy);

/* Reads a file into an empty policy. Records call the file `label`. */
MUST_CHECK bool policy_load(struct policy *policy, const char *path, const char *label,
                            struct error *error);

/* --allow RULE, or --allow @PRESET */
MUST_CHECK bool policy_add_allow(struct policy *policy, const char *text, struct error *error);
/* --secret VAR@HOST[,HOST]. The error never repeats the text, which may be a secret by mistake. */
MUST_CHECK bool policy_add_secret(struct policy *policy, const char *text, struct error *error);

/* The name, unless it came from the command line and may be a token that was typed by mistake. */
const char *secret_config_shown_name(const struct secret_config *secret);

/* Whether the secret may be sent to this host and port. */
bool secret_config_names(const struct secret_config *secret, const struct host *host,
                         uint16_t port);

/* Letters, digits and underscores, not beginning with a digit. */
bool is_variable_name(struct slice name);
