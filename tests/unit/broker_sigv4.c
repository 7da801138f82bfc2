#include <jansson.h>
#include <stdlib.h>

#include "broker/sigv4.h"
#include "unit.h"

static const char *text_at(const json_t *json, const char *key)
{
    return json_string_value(json_object_get(json, key));
}

/* The suite's requests have bare line feeds, folded headers and spaces in their paths. */
static struct slice read_request(struct slice text, struct http_message *request)
{
    struct slice line, name, value;
    slice_split(text, '\n', &line, &text);
    slice_drop_suffix(&line, " HTTP/1.1");
    slice_split(line, ' ', &request->method, &request->target);
    while (slice_next(&text, '\n', &line) && line.size) {
        struct http_field *last =
            line.data[0] == ' ' ? &request->fields.items[request->fields.count - 1] : NULL;
        if (last)
            last->value = slice_of(FORMAT("%.*s%.*s", SLICE_ARGS(last->value), SLICE_ARGS(line)));
        else if (slice_split(line, ':', &name, &value))
            http_add(unit_arena(), &request->fields, name, value);
    }
    return text;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static struct slice list_all_headers(const http_fields *fields)
{
    text_list names = {0};
    VECTOR_EACH (field, fields) {
        char *name = arena_text(unit_arena(), field->name);
        for (char *c = name; *c; c++)
            *c = ascii_lower(*c);
        *VECTOR_ADD(unit_arena(), &names) = name;
    }
    if (names.items)
        qsort(names.items, names.count, sizeof *names.items, compare_names);
    struct buffer *list = unit_buffer();
    for (size_t i = 0; i < names.count; i++)
        if (!i || strcmp(names.items[i], names.items[i - 1]) != 0)
            buffer_printf(list, "%s%s", i ? ";" : "", names.items[i]);
    return buffer_slice(list);
}

static void check_case(const json_t *row)
{
    const json_t *context = json_object_get(row, "context"),
                 *keys = json_object_get(context, "credentials");
    struct http_message request = {0};
    struct buffer *hash = unit_buffer(), *canonical = unit_buffer(), *signature = unit_buffer();
    sigv4_write_hash(hash, read_request(slice_of(text_at(row, "request")), &request));
    assert_string_equal(text_at(context, "timestamp"), "2015-08-30T12:36:00Z");
    http_add(unit_arena(), &request.fields, SLICE("X-Amz-Date"), SLICE("20150830T123600Z"));
    if (text_at(keys, "token") && !json_is_true(json_object_get(context, "omit_session_token")))
        http_add(unit_arena(), &request.fields, SLICE("X-Amz-Security-Token"),
                 slice_of(text_at(keys, "token")));
    if (json_is_true(json_object_get(context, "sign_body")))
        http_add(unit_arena(), &request.fields, SLICE("X-Amz-Content-Sha256"), buffer_slice(hash));

    struct sigv4_input input = {
        &request,
        list_all_headers(&request.fields),
        buffer_slice(hash),
        SLICE("20150830T123600Z"),
        slice_of(FORMAT("20150830/%s/%s/aws4_request", text_at(context, "region"),
                        text_at(context, "service"))),
        .normalizes = json_is_true(json_object_get(context, "normalize")),
        .encodes = true};
    sigv4_write_canonical_request(canonical, &input);
    sigv4_write_signature(signature, &input, slice_of(text_at(keys, "secret_access_key")));
    EXPECT_TEXT(buffer_slice(canonical), text_at(row, "header_canonical_request"),
                text_at(row, "name"));
    EXPECT_TEXT(buffer_slice(signature), text_at(row, "header_signature"), text_at(row, "name"));
}

TEST(the_signer_agrees_with_all_of_amazons_test_suite)
{
    int count = 0;
    for (struct slice rest = unit_data("sigv4-test-suite.jsonl"), line;
         slice_next(&rest, '\n', &line); count++) {
        json_t *row = json_loadb(line.data, line.size, 0, NULL);
        assert_non_null(row);
        check_case(row);
        json_decref(row);
    }
    assert_int_equal(count, 38);
}
