#include "audit/blank.h"

#include "base/encoding.h"

enum { TOKEN_SIZE = 20 };

static bool key_names_credential(struct slice encoded)
{
    static const char *const PARTS[] = {"token",   "secret", "passw",     "credential", "signature",
                                        "session", "apikey", "assertion", "authoriz"};
    static const char *const ENDINGS[] = {"key", "auth", "sig", "pass", "pwd", "jwt", "otp", "sid"};
    SCOPED_BUFFER decoded = {0};
    decode_percent(&decoded, encoded);
    for (size_t i = decoded.start; i < decoded.end; i++)
        decoded.memory[i] = ascii_lower(decoded.memory[i]);
    struct slice key = buffer_slice(&decoded);

    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        if (slice_contains(key, slice_of(PARTS[i])))
            return true;
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++)
        if (slice_ends_with(key, ENDINGS[i]))
            return true;
    return slice_is(key, "code");
}

/* A long unbroken run that mixes letters with digits, or changes case often, is not prose. */
static bool holds_token(struct slice encoded)
{
    SCOPED_BUFFER decoded = {0};
    decode_percent(&decoded, encoded);
    struct slice value = buffer_slice(&decoded);
    size_t run = 0, changes = 0;
    int last_kind = 0;
    for (size_t i = 0; i < value.size; i++) {
        char c = value.data[i];
        if (!ascii_is_alphanumeric(c) && c != '-' && c != '_') {
            run = changes = 0;
            continue;
        }
        int kind = ascii_is_digit(c) ? '0' : ascii_lower(c) == c ? 'a' : 'A';
        changes += run && kind != last_kind;
        last_kind = kind;
        if (++run >= TOKEN_SIZE && 3 * changes >= TOKEN_SIZE)
            return true;
    }
    return false;
}

void blank_query(struct buffer *out, struct slice query)
{
    while (query.size) {
        size_t size = 0;
        while (size < query.size && query.data[size] != '&' && query.data[size] != ';')
            size++;
        struct slice pair = slice_head(query, size), key, value;
        bool has_value = slice_split(pair, '=', &key, &value);
        if (holds_token(key))
            buffer_add_text(out, "REDACTED");
        else if (has_value && value.size && (key_names_credential(key) || holds_token(value)))
            buffer_printf(out, "%.*s=REDACTED", SLICE_ARGS(key));
        else
            buffer_add(out, pair);
        buffer_add(out, slice_head(slice_skip(query, size), 1));
        query = slice_skip(query, size + 1);
    }
}
