#include "broker/credential_file.h"

#include "base/json_scan.h"
#include "base/token.h"
#include "broker/scrub.h"

struct entry {
    struct slice section, name;
    struct slice raw, value; /* as it stands in the text, and what that means */
    bool is_password;
};

struct listing {
    struct arena *arena;
    VECTOR(struct entry) entries;
};

static void add(struct listing *listing, struct entry entry)
{
    if (entry.raw.size >= 2 && slice_has(SLICE("\"'"), entry.raw.data[0]) &&
        entry.raw.data[entry.raw.size - 1] == entry.raw.data[0])
        entry.raw = slice_skip(slice_head(entry.raw, entry.raw.size - 1), 1);
    entry.value = entry.value.data ? entry.value : entry.raw;
    *VECTOR_ADD(listing->arena, &listing->entries) = entry;
}

static void add_json_string(void *context, const struct json_string *string)
{
    struct listing *listing = context;
    add(listing, (struct entry){.name = arena_copy(listing->arena, string->path),
                                .raw = string->raw,
                                .value = arena_copy(listing->arena, string->value)});
}

/* .netrc */

static struct slice next_word(struct slice *rest)
{
    *rest = slice_trim(*rest);
    struct slice ends = slice_starts_with(*rest, "\"") ? SLICE("\"") : SLICE(" \t\r\n");
    size_t size = rest->size > 0;
    while (size < rest->size && !slice_has(ends, rest->data[size]))
        size++;
    struct slice word = slice_head(*rest, size + (ends.size == 1));
    *rest = slice_skip(*rest, word.size);
    return word;
}

static bool is_netrc(struct slice text)
{
    for (struct slice line; slice_next(&text, '\n', &line);) {
        struct slice word = next_word(&line);
        if ((slice_is(word, "machine") || slice_is(word, "default")) &&
            !slice_starts_with(slice_trim(line), "="))
            return true;
    }
    return false;
}

static void list_netrc(struct listing *listing, struct slice text)
{
    struct slice machine = {0};
    for (struct slice word; (word = next_word(&text)).size;) {
        if (slice_is(word, "machine") || slice_is(word, "default"))
            machine = slice_is(word, "default") ? word : next_word(&text);
        else if (slice_is(word, "password"))
            add(listing,
                (struct entry){.name = machine, .raw = next_word(&text), .is_password = true});
        else
            add(listing, (struct entry){.raw = word});
    }
}

/* Lines */

/* As in .git-credentials. Returns whether the text is a URL with a password. */
static bool add_url_password(struct listing *listing, struct slice text)
{
    const char *scheme_end = memmem(text.data, text.size, "://", 3);
    struct slice login, host, user, password, path;
    if (!scheme_end ||
        !slice_split(slice_skip(text, (size_t)(scheme_end - text.data) + 3), '@', &login, &host) ||
        slice_has(login, '/') || !slice_split(login, ':', &user, &password))
        return false;
    slice_split(host, '/', &host, &path);
    add(listing, (struct entry){.name = host, .raw = password, .is_password = true});
    return true;
}

static void list_lines(struct listing *listing, struct slice text)
{
    struct slice section = {0};
    for (struct slice line, name, value; slice_next(&text, '\n', &line);) {
        line = slice_trim(line);
        slice_drop_prefix(&line, "export ");
        if (slice_glob(SLICE("[*]"), line)) {
            section = slice_skip(slice_head(line, line.size - 1), 1);
            continue;
        }
        if (!line.size || add_url_password(listing, line))
            continue;
        const char *colon = memmem(line.data, line.size, ": ", 2);
        bool split = slice_split(line, '=', &name, &value);
        if (colon && colon < name.data + name.size)
            split = slice_split(line, ':', &name, &value);
        if (split && slice_trim(value).size && value.data[0] != '=' && !token_seems_in(name))
            add(listing, (struct entry){section, slice_trim(name), slice_trim(value)});
        else
            add(listing, (struct entry){.raw = line});
    }
}

static struct listing list_entries(struct arena *arena, struct slice text)
{
    struct listing listing = {arena};
    if (json_scan(text, add_json_string, &listing))
        return listing;
    listing = (struct listing){arena};
    (is_netrc(text) ? list_netrc : list_lines)(&listing, text);
    return listing;
}

struct slice credential_file_get(struct arena *arena, struct slice text, const char *field)
{
    struct listing listing = list_entries(arena, text);
    VECTOR_EACH (entry, &listing.entries) {
        const char *whole =
            arena_printf(arena, "%.*s.%.*s", SLICE_ARGS(entry->section), SLICE_ARGS(entry->name));
        if (slice_is(entry->name, field) || strcmp(whole, field) == 0)
            return entry->value;
    }
    return (struct slice){0};
}

static bool looks_secret(const struct entry *entry)
{
    static const char *const SWITCHES[] = {"", "true", "false", NULL};
    struct slice value = entry->value;
    bool is_address = slice_glob(SLICE("http*://*"), value) && !slice_has(value, '@');
    if (slice_among(value, SWITCHES) || is_address)
        return false;
    return entry->is_password || token_named_by(entry->name) || token_seems_in(value) ||
           slice_glob(SLICE("*://*:*@*"), value);
}

void credential_file_mask(struct buffer *out, struct slice text, const credential_list *credentials)
{
    SCOPED_ARENA arena = {.secret = true};
    SCOPED_BUFFER redacted = {.secret = true};
    struct scrubber scrubber = scrubber_for(credentials, NULL);
    struct listing listing = list_entries(&arena, text);
    VECTOR_EACH (entry, &listing.entries) {
        bool brokered = scrubber_clean(&scrubber, &arena, entry->raw).data != entry->raw.data;
        if (brokered || !looks_secret(entry))
            continue;
        size_t before = (size_t)(entry->raw.data - text.data);
        buffer_add(&redacted, slice_head(text, before));
        buffer_add_text(&redacted, "REDACTED");
        text = slice_skip(text, before + entry->raw.size);
    }
    buffer_add(&redacted, text);
    buffer_add(out, scrubber_run(&scrubber, buffer_slice(&redacted), true));
    scrubber_free(&scrubber);
}
