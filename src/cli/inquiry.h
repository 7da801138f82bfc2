/* One question to `exitgate check`, read from its text and put to the rules. */
#pragma once

#include "audit/record.h"
#include "gateway/gateway.h"

/* What flags add to every question. */
struct inquiry_details {
    struct host resolved; /* what the name resolves to, if it is an address */
    text_list headers, refs;
    const char *body;
    const char *dns_type;
};

/* Zeroed is ready. The answer is in `record`, and lives as long as the arena. */
struct inquiry {
    struct arena arena;
    struct host host;
    struct http_message request;
    struct intent intent;
    struct record record;
};

/* `text` is `[METHOD] URL` or `HOST[:PORT]`. */
void inquiry_ask(struct inquiry *inquiry, const struct gateway *gateway, const struct rules *rules,
                 struct slice text, const struct inquiry_details *details);
