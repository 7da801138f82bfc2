/*
 * Writes JSON straight into a buffer, with no tree and no allocation: every connection makes a
 * record. Reading JSON is jansson's job.
 *
 * `key` is trusted text, or NULL inside an array. Commas look after themselves.
 */
#pragma once

#include "base/buffer.h"

/* `bracket` is { or [, and then } or ]. */
void jsonw_open(struct buffer *out, const char *key, char bracket);
void jsonw_close(struct buffer *out, char bracket);

void jsonw_slice(struct buffer *out, const char *key, struct slice value);
/* Writes nothing for a NULL value. */
void jsonw_text(struct buffer *out, const char *key, const char *value);
void jsonw_number(struct buffer *out, const char *key, uint64_t value);
void jsonw_bool(struct buffer *out, const char *key, bool value);
void jsonw_texts(struct buffer *out, const char *key, const char *const *values, size_t count);
/* `value` is JSON already. */
void jsonw_raw(struct buffer *out, const char *key, struct slice value);
