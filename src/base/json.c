#include "base/json.h"

#include "base/encoding.h"

static void begin_value(struct buffer *out, const char *key)
{
    struct slice written = buffer_slice(out);
    if (written.size && !slice_has(SLICE("{[\n"), written.data[written.size - 1]))
        buffer_add_byte(out, ',');
    if (key) {
        buffer_add_byte(out, '"');
        buffer_add_text(out, key);
        buffer_add(out, SLICE("\":"));
    }
}

void jsonw_open(struct buffer *out, const char *key, char bracket)
{
    begin_value(out, key);
    buffer_add_byte(out, bracket);
}

void jsonw_close(struct buffer *out, char bracket)
{
    buffer_add_byte(out, bracket);
}

void jsonw_slice(struct buffer *out, const char *key, struct slice value)
{
    begin_value(out, key);
    encode_json(out, value);
}

void jsonw_text(struct buffer *out, const char *key, const char *value)
{
    if (value)
        jsonw_slice(out, key, slice_of(value));
}

void jsonw_number(struct buffer *out, const char *key, uint64_t value)
{
    begin_value(out, key);
    buffer_add_decimal(out, value);
}

void jsonw_bool(struct buffer *out, const char *key, bool value)
{
    jsonw_raw(out, key, value ? SLICE("true") : SLICE("false"));
}

void jsonw_texts(struct buffer *out, const char *key, const char *const *values, size_t count)
{
    jsonw_open(out, key, '[');
    for (size_t i = 0; i < count; i++)
        jsonw_text(out, NULL, values[i]);
    jsonw_close(out, ']');
}

void jsonw_raw(struct buffer *out, const char *key, struct slice value)
{
    begin_value(out, key);
    buffer_add(out, value);
}
