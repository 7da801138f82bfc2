/* Puts a decision into words: the same for `check`, the 403 body, stderr and the record. */
#pragma once

#include "rules/rules.h"

/* Appends the line of policy that would allow what was refused, if there is one. */
void explain_remedy(struct buffer *out, const struct query *query, const struct decision *decision);

/*
 * Appends one line such as "refused example.org:443: no rule allows this host (unlisted, rule
 * default); to allow it: ...". The query's host and `detail` may be NULL.
 */
void explain_decision(struct buffer *out, const struct query *query,
                      const struct decision *decision, const char *detail);

/* The same without its first word, and also for what is allowed. */
void explain_verdict(struct buffer *out, const struct query *query, const struct decision *decision,
                     const char *detail);
