#include "detect/collusion.h"

#include <stdlib.h>

#include "base/table.h"

enum { BUCKET_COUNT = 1 << 14, BUCKET_SIZE = 4 };

/* A resource has one for each of its last two writers, so that a writer cannot hide the other. */
struct mark {
    uint64_t resource;
    uint32_t sandbox;
    uint32_t second;
};

struct collusion {
    struct mark buckets[BUCKET_COUNT][BUCKET_SIZE];
};

struct collusion *collusion_create(void)
{
    return NEW(struct collusion);
}

void collusion_free(struct collusion *memory)
{
    free(memory);
}

/* Resources */

/* A page is the same page whatever is done to it: wiki.cgi?Home, ?id=Home and ?action=edit&id=Home.
 */
static struct slice find_name_in_query(const form_fields *query)
{
    static const char *const KEYS[] = {"id",   "title", "page",  "pagename", "name", "key", "file",
                                       "path", "doc",   "topic", "slug",     "p",    NULL};
    if (query->count == 1 && !query->items[0].value.size)
        return query->items[0].key;
    for (const char *const *key = KEYS; *key; key++) {
        VECTOR_EACH (field, query) {
            uint64_t number = 0;
            bool is_paging = (*key)[0] == 'p' && slice_to_number(field->value, 999, &number);
            if (slice_is_caseless(field->key, *key) && !is_paging)
                return field->value;
        }
    }
    return SLICE("");
}

/* Every sandbox POSTs to the same few of these, and that is no meeting. */
static bool is_endpoint(const slice_list *path)
{
    static const char *const WORDS[] = {"api",   "rpc",   "graphql", "oauth", "oauth2",
                                        "token", "login", "search",  "-",     NULL};
    VECTOR_EACH (segment, path)
        if (slice_among(*segment, WORDS) ||
            (segment->size > 1 && segment->data[0] == 'v' && ascii_is_digit(segment->data[1])))
            return true;
    return !path->count;
}

struct touch collusion_touch_of(const struct host *host, const struct intent *intent,
                                bool is_writing_get)
{
    static const char *const READS[] = {"GET", "HEAD", "OPTIONS", NULL};
    const struct git_request *git = &intent->git;
    bool is_git = git->endpoint > GIT_DUMB;
    if (is_git && git->endpoint != GIT_DISCOVERY && git->endpoint != GIT_RECEIVE_PACK)
        return (struct touch){0};
    const slice_list *path = is_git ? &git->repository.loose : &intent->path.loose;
    struct slice name = is_git ? SLICE("git") : find_name_in_query(&intent->query),
                 method = intent->request->method;

    SCOPED_BUFFER resource = {0};
    buffer_add(&resource, host_name(host));
    VECTOR_EACH (segment, path) {
        buffer_add_byte(&resource, '/');
        buffer_add(&resource, *segment);
    }
    buffer_add_byte(&resource, '\0');
    buffer_add(&resource, name);

    struct touch touch = {table_hash(buffer_slice(&resource)) | 1, TOUCH_WRITES};
    if ((slice_among(method, READS) && !is_writing_get) ||
        (intent->body_read && intent->graphql == GRAPHQL_QUERY))
        touch.kind = TOUCH_READS;
    else if (slice_is(method, "POST") && (is_git || (!name.size && is_endpoint(path))))
        touch.kind = TOUCH_CALLS;
    return touch;
}

/* Memory */

static size_t bucket_of(uint64_t resource)
{
    return (resource >> 1) % BUCKET_COUNT;
}

void collusion_note(struct collusion *memory, struct touch touch, uint32_t sandbox, int64_t now)
{
    if (!touch.resource || touch.kind == TOUCH_READS)
        return;
    struct mark *bucket = memory->buckets[bucket_of(touch.resource)], *oldest = bucket,
                *oldest_here = NULL;
    size_t writers = 0;
    for (struct mark *mark = bucket; mark < bucket + BUCKET_SIZE; mark++) {
        if (mark->resource == touch.resource && mark->sandbox == sandbox) {
            mark->second = (uint32_t)(now / 1000);
            return;
        }
        if (!mark->resource || (oldest->resource && mark->second < oldest->second))
            oldest = mark;
        if (mark->resource == touch.resource && (!writers++ || mark->second < oldest_here->second))
            oldest_here = mark;
    }
    *(writers < 2 ? oldest : oldest_here) =
        (struct mark){touch.resource, sandbox, (uint32_t)(now / 1000)};
}

bool collusion_find(const struct collusion *memory, struct touch touch, uint32_t sandbox,
                    uint32_t *writer, int64_t *when)
{
    const struct mark *bucket = memory->buckets[bucket_of(touch.resource)], *newest = NULL;
    for (size_t i = 0; touch.resource && touch.kind != TOUCH_CALLS && i < BUCKET_SIZE; i++)
        if (bucket[i].resource == touch.resource && bucket[i].sandbox != sandbox &&
            (!newest || bucket[i].second > newest->second))
            newest = &bucket[i];
    if (newest) {
        *writer = newest->sandbox;
        *when = 1000 * (int64_t)newest->second;
    }
    return newest != NULL;
}
