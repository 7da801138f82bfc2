#include "proxy/refusal.h"

#include "rules/explain.h"

struct slice refusal_response(struct arena *arena, const struct record *record,
                              struct http_message *response)
{
    const struct reason_facts *facts = reason_facts(record->decision.reason);
    SCOPED_BUFFER body = {0};
    buffer_add_text(&body, "exitgate ");
    explain_decision(&body, &record->query, &record->decision, record->detail);
    buffer_add_byte(&body, '\n');

    *response = (struct http_message){.status = facts->status,
                                      .phrase = slice_of(http_phrase(facts->status)),
                                      .version = HTTP_1_1,
                                      .framing = HTTP_SIZED,
                                      .length = buffer_size(&body)};
    const char *const fields[][2] = {
        {"Proxy-Status", arena_printf(arena, "exitgate; error=%s; details=\"%s\"",
                                      facts->proxy_error, facts->word)},
        {"Content-Type", "text/plain; charset=utf-8"},
        {"Content-Length", arena_printf(arena, "%zu", buffer_size(&body))},
        {"Cache-Control", "no-store"},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        http_add(arena, &response->fields, slice_of(fields[i][0]), slice_of(fields[i][1]));
    return arena_copy(arena, buffer_slice(&body));
}
