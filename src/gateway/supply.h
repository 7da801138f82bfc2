/*
 * Keeps one source's secret current, for every sandbox that borrows it. Private to gateway/.
 *
 * A value that expires is fetched again ahead of time. The worker also asks before it uses one that
 * may be out of date, as a file's always may. While a source fails, its last value serves.
 */
#pragma once

#include "broker/source.h"
#include "io/loop.h"

struct borrower {
    uint32_t sandbox;
    uint16_t index; /* among its credentials */
};

struct supply {
    struct supervisor *supervisor;
    const struct secret_config *config;
    VECTOR(struct borrower) borrowers;

    struct secret *value;
    int64_t valid_until;
    const char *first_file; /* where a file's path led at start, if that can be read again */
    unsigned failures;      /* in a row */
    int64_t retry_at;

    struct child child;
    int64_t started_at;
    struct watch child_watch;
    struct timer timer; /* for the next fetch, or for the end of the child's time */
};

/* Fetches every secret that some sandbox has, side by side, and waits for them. */
MUST_CHECK bool supplies_open(struct supervisor *supervisor, struct error *error);
void supplies_close(struct supervisor *supervisor);

struct supply *supply_of(const struct supervisor *supervisor, const struct secret_config *lender);

/* Sends the value to the worker, once the borrowers have their masks. */
void supply_announce(const struct supply *supply, bool with_value);

/* Brings it up to date if it is not, and then announces it, whatever the outcome. */
void supply_refresh(struct supply *supply);
