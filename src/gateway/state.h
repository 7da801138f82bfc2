/*
 * The state folder: what `serve` keeps across restarts, and where `run` keeps its records.
 * docs/serve.md has the layout. Whatever is missing is made on first use; what is damaged is an
 * error.
 */
#pragma once

#include "broker/authority.h"
#include "broker/credential.h"
#include "broker/mask.h"
#include "config/gateway_file.h"

const char *state_private_folder(struct arena *arena, const char *state);
const char *state_tokens_folder(struct arena *arena, const char *state);
const char *state_runs_folder(struct arena *arena, const char *state);
const char *state_bundle_path(struct arena *arena, const char *state);
const char *state_java_store_path(struct arena *arena, const char *state);
const char *state_environment_path(struct arena *arena, const char *state, const char *sandbox);

/* Where `serve` listens for operators. */
const char *state_control_path(struct arena *arena, const struct gateway_config *config);

/* A quarantine outlives a restart. */
bool state_is_quarantined(const char *state, const char *sandbox);
MUST_CHECK bool state_set_quarantined(const char *state, const char *sandbox, bool quarantined,
                                      struct error *error);

/* Makes the folder, and holds a lock on it while the keys are made or read. Returns it, or -1. */
int state_lock(const char *state, struct error *error);

/* These return NULL on failure. The first reads a CA that is not the gateway's own. */
struct authority *state_read_authority(const char *certificate, const char *key,
                                       struct error *error);
struct authority *state_load_authority(const char *state, struct error *error);
MUST_CHECK bool state_load_mask_key(const char *state, struct mask_key *key, struct error *error);

/* The first mask is kept, so that it outlives a rotation to a token of another shape. */
MUST_CHECK bool state_load_mask(const char *state, const struct mask_key *key, const char *sandbox,
                                struct credential *credential, const struct secret *real,
                                struct arena *arena, struct error *error);
