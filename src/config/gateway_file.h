/* The gateway file as checked values: where the gateway listens, and who is who. */
#pragma once

#include "config/parent.h"
#include "config/policy.h"

/* ADDRESS:PORT or unix:PATH. Zeroed means that none is set. */
struct listen_address {
    struct endpoint endpoint;
    const char *unix_path;
};

struct label {
    const char *name, *value;
};

/* A port inside a sandbox that can be reached from outside. */
struct publication {
    struct endpoint outside;
    uint16_t port;
};

struct sandbox_config {
    const char *name;
    struct place place;
    const char *policy_path;
    const char *policy_label; /* the path as it was written */
    struct listen_address listen;
    range_list sources;
    VECTOR(struct label) labels;
    const char *hosts_file;               /* to watch, or NULL */
    VECTOR(struct publication) published; /* under `run` */
};

struct upstream_config {
    endpoint_list dns; /* empty for the system's servers */
    text_list ca_files;
    range_list public;
    struct parent_config parent;
};

struct gateway_config {
    struct arena arena;
    const char *path;                    /* NULL if there is no file */
    const char *state;                   /* a folder */
    const char *audit_file;              /* of `serve` */
    const char *control;                 /* the socket, if the file names one */
    VECTOR(struct source_config) alerts; /* where findings go */
    struct upstream_config upstream;
    const char *ca_certificate, *ca_key; /* files, if `serve` is given a CA */
    secret_configs secrets;              /* that policies may borrow */
    struct listen_address proxy, dns;
    VECTOR(struct sandbox_config) sandboxes;
};

/* Reads `path`, or takes every default if that is NULL. Returns NULL on failure. */
struct gateway_config *gateway_config_load(const char *path, struct error *error);
void gateway_config_free(struct gateway_config *config);

/* Returns NULL, or what is wrong. A relative socket path starts from `folder`. */
const char *listen_address_parse(struct arena *arena, const char *text, const char *folder,
                                 struct listen_address *address);
bool listen_address_is_set(const struct listen_address *address);

/* [[ADDRESS:]OUTSIDE_PORT:]PORT, on the loopback unless it says otherwise. */
MUST_CHECK bool publication_parse(const char *text, struct publication *publication);

/* A sandbox's name is also a file's name. Returns NULL, or what is wrong. */
const char *sandbox_name_check(const char *name);

/* ADDRESS:PORT, or ADDRESS if there is a `default_port`. Returns NULL, or what is wrong. */
const char *endpoint_parse(const char *text, uint16_t default_port, struct endpoint *endpoint);

/* For the `upstream` key. Its target is the struct gateway_config. */
node_reader gateway_read_upstream;
