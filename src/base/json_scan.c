#include "base/json_scan.h"

#include <jansson.h>

#include "base/buffer.h"

enum { DEPTH_LIMIT = 256 };

struct scanner {
    struct slice rest;
    struct buffer path, decoded;
    json_visitor *visit;
    void *context;
};

static bool take_mark(struct scanner *scanner, const char *mark)
{
    scanner->rest = slice_trim(scanner->rest);
    return slice_drop_prefix(&scanner->rest, mark);
}

static bool take_string(struct scanner *scanner, struct json_string *string)
{
    struct slice text = slice_trim(scanner->rest);
    size_t size = 1;
    while (size < text.size && text.data[size] != '"')
        size += text.data[size] == '\\' ? 2 : 1;
    if (size >= text.size || text.data[0] != '"')
        return false;
    string->raw = slice_head(text, size + 1);
    string->value = slice_skip(slice_head(text, size), 1);
    scanner->rest = slice_skip(text, size + 1);
    if (!slice_has(string->value, '\\'))
        return true;

    json_t *parsed = json_loadb(text.data, size + 1, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    buffer_free(&scanner->decoded);
    buffer_add(&scanner->decoded,
               slice_make(json_string_value(parsed), json_string_length(parsed)));
    string->value = buffer_slice(&scanner->decoded);
    json_decref(parsed);
    return true;
}

static bool take_literal(struct scanner *scanner)
{
    size_t size = 0;
    while (size < scanner->rest.size && (ascii_is_alphanumeric(scanner->rest.data[size]) ||
                                         slice_has(SLICE("+-."), scanner->rest.data[size])))
        size++;
    scanner->rest = slice_skip(scanner->rest, size);
    return size > 0;
}

static bool take_value(struct scanner *scanner, unsigned depth);

static bool take_member(struct scanner *scanner, unsigned depth)
{
    size_t outer = buffer_size(&scanner->path);
    struct json_string key;
    if (!take_string(scanner, &key))
        return false;
    buffer_add_byte(&scanner->path, '.');
    buffer_add(&scanner->path, key.value);
    bool taken = take_mark(scanner, ":") && take_value(scanner, depth);
    buffer_truncate(&scanner->path, outer);
    return taken;
}

static bool take_items(struct scanner *scanner, bool (*take)(struct scanner *, unsigned),
                       const char *end, unsigned depth)
{
    if (take_mark(scanner, end))
        return true;
    while (depth < DEPTH_LIMIT && take(scanner, depth + 1))
        if (!take_mark(scanner, ","))
            return take_mark(scanner, end);
    return false;
}

static bool take_value(struct scanner *scanner, unsigned depth)
{
    struct json_string string;
    if (take_mark(scanner, "{"))
        return take_items(scanner, take_member, "}", depth);
    if (take_mark(scanner, "["))
        return take_items(scanner, take_value, "]", depth);
    if (!take_string(scanner, &string))
        return take_literal(scanner);
    string.path = slice_skip(buffer_slice(&scanner->path), 1);
    scanner->visit(scanner->context, &string);
    return true;
}

bool json_scan(struct slice text, json_visitor *visit, void *context)
{
    struct scanner scanner = {text, .decoded.secret = true, .visit = visit, .context = context};
    slice_drop_prefix(&scanner.rest, "\ufeff");
    bool scanned = take_value(&scanner, 0) && !slice_trim(scanner.rest).size;
    buffer_free(&scanner.path);
    buffer_free(&scanner.decoded);
    return scanned;
}
