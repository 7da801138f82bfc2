/*
 * Notices sandboxes that meet at a resource: one writes it, and another then reads or writes it.
 *
 * It remembers hashes in a table of fixed size, and forgets the oldest when that fills.
 */
#pragma once

#include "base/host.h"
#include "http/intent.h"

struct collusion;

struct collusion *collusion_create(void);
void collusion_free(struct collusion *memory);

/* What a request does to which resource. A resource of 0 means none. */
struct touch {
    uint64_t resource;
    enum {
        TOUCH_READS,
        TOUCH_CALLS,
        TOUCH_WRITES
    } kind; /* a call may write, but meets only readers */
};

struct touch collusion_touch_of(const struct host *host, const struct intent *intent,
                                bool is_writing_get);

/* Notes a request that succeeded. `now` is in milliseconds. */
void collusion_note(struct collusion *memory, struct touch touch, uint32_t sandbox, int64_t now);

/* Finds another sandbox that has written the resource, and when. */
bool collusion_find(const struct collusion *memory, struct touch touch, uint32_t sandbox,
                    uint32_t *writer, int64_t *when);
