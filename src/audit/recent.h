/* A sandbox's last refusals and failures, which it may ask about. Zeroed is empty. */
#pragma once

#include "audit/record.h"

enum { RECENT_LIMIT = 20 };

struct recent_event {
    struct buffer time, sentence;
    struct buffer fields; /* as record_format_decision() writes them */
};

struct recent {
    struct recent_event *events; /* the newest first */
    size_t count;
};

/* A sentence that is there already moves to the front. */
void recent_add(struct recent *recent, struct slice sentence, const struct record *record);
void recent_free(struct recent *recent);
