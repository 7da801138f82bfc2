#include "proxy/hello.h"

#include <openssl/ssl.h>

#include "unit.h"

enum { RECORD_HEADER_SIZE = 5, RECORD_LIMIT = 16384 };

#define NAME_A "\0\0\0\13\0\11\0\0\6a.test"

/* A handshake message with these extensions, or with no such block if their data is NULL. */
static struct slice message_with(struct slice extensions)
{
    struct buffer *body = unit_buffer(), *message = unit_buffer();
    buffer_printf(body, "\3\3%s", unit_repeat("r", 32));
    buffer_add(body, SLICE("\0\0\2\x13\1\1\0")); /* no session, one suite, no compression */
    if (extensions.data)
        buffer_add_counted(body, extensions, 2);
    buffer_add_byte(message, 1);
    buffer_add_counted(message, buffer_slice(body), 3);
    return buffer_slice(message);
}

static struct slice in_records(struct slice message, size_t record_size)
{
    struct buffer *records = unit_buffer();
    for (; message.size; message = slice_skip(message, record_size)) {
        buffer_add(records, SLICE("\x16\3\1"));
        buffer_add_counted(records, slice_head(message, record_size), 2);
    }
    return unit_exact(buffer_slice(records));
}

static struct slice joined(struct slice first, struct slice second)
{
    struct buffer *both = unit_buffer();
    buffer_add(both, first);
    buffer_add(both, second);
    return buffer_slice(both);
}

static struct slice hello_of_openssl(const char *name)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *client = SSL_new(context);
    SSL_set_bio(client, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_tlsext_host_name(client, name);
    assert_int_equal(SSL_get_error(client, SSL_connect(client)), SSL_ERROR_WANT_READ);
    char *bytes = NULL;
    long size = BIO_get_mem_data(SSL_get_wbio(client), &bytes);
    struct slice hello = unit_exact(slice_make(bytes, (size_t)size));
    SSL_free(client);
    SSL_CTX_free(context);
    return hello;
}

static void expect_named(struct slice input, const char *name, const char *row)
{
    struct hello hello;
    if (EXPECT(hello_parse(input, &hello) == PARSE_DONE, "%s was not read", row))
        EXPECT_TEXT(slice_of(hello.named ? hello.name.text : NULL), name, row);
}

TEST(the_name_in_a_real_hello_is_read_once_its_last_byte_arrives)
{
    struct slice whole = hello_of_openssl("API.Example.Test.");
    const struct slice inputs[] = {whole, in_records(slice_skip(whole, RECORD_HEADER_SIZE), 7)};
    EACH_ROW (input, inputs) {
        struct hello hello;
        for (size_t size = 0; size < input->size; size++)
            EXPECT(hello_parse(unit_exact(slice_head(*input, size)), &hello) == PARSE_MORE,
                   "%zu bytes of %zu", size, input->size);
        expect_named(*input, "api.example.test", "all bytes");
    }
}

TEST(spreading_a_hello_over_records_does_not_hide_its_name)
{
    struct slice message = message_with(SLICE(NAME_A));
    for (size_t size = 1; size <= message.size; size++)
        expect_named(in_records(message, size), "a.test", FORMAT("records of %zu", size));
}

TEST(a_hello_may_lack_a_name_or_be_followed_by_early_data)
{
    expect_named(hello_of_openssl(NULL), NULL, "no name");
    expect_named(in_records(message_with((struct slice){0}), RECORD_LIMIT), NULL, "no extensions");
    expect_named(joined(hello_of_openssl("a.test"), SLICE("\x17\3\3\0\1x")), "a.test",
                 "early data");
}

TEST(a_hello_whose_name_could_be_read_two_ways_is_refused)
{
    const struct {
        const char *name;
        struct slice extensions;
        const char *problem;
    } rows[] = {
        {"one name", SLICE("\x0a\x0a\0\1x" NAME_A "\xff\1\0\0"), NULL},
        {"two extensions", SLICE(NAME_A NAME_A), "exactly one"},
        {"two names", SLICE("\0\0\0\24\0\22\0\0\6a.test\0\0\6b.test"), "exactly one"},
        {"bytes after the list", SLICE("\0\0\0\14\0\11\0\0\6a.testx"), "exactly one"},
        {"another type of name", SLICE("\0\0\0\13\0\11\1\0\6a.test"), "exactly one"},
        {"name beyond its list", SLICE("\0\0\0\13\0\11\0\0\7a.test"), "exactly one"},
        {"empty extension", SLICE("\0\0\0\0"), "exactly one"},
        {"empty name", SLICE("\0\0\0\5\0\3\0\0\0"), "name is malformed"},
        {"NUL in the name", SLICE("\0\0\0\13\0\11\0\0\6a\0test"), "name is malformed"},
        {"extension beyond the block", SLICE(NAME_A "\xff\1\0\2x"), "hello is malformed"},
        {"stray byte", SLICE(NAME_A "\0"), "hello is malformed"},
    };
    EACH_ROW (row, rows) {
        struct hello hello;
        enum parse result =
            hello_parse(in_records(message_with(row->extensions), RECORD_LIMIT), &hello);
        EXPECT(result == (row->problem ? PARSE_BAD : PARSE_DONE), "%s", row->name);
        EXPECT_PROBLEM(hello.problem, row->problem, row->name);
    }
}

static struct slice padded_message(size_t padding)
{
    struct buffer *extensions = unit_buffer();
    buffer_add(extensions, SLICE(NAME_A "\0\x15"));
    buffer_add_counted(extensions, slice_of(unit_repeat("p", padding)), 2);
    return message_with(buffer_slice(extensions));
}

TEST(records_that_are_not_just_a_hello_are_refused)
{
    struct slice message = message_with(SLICE(NAME_A));
    const struct {
        struct slice input;
        const char *problem;
    } rows[] = {
        {SLICE("\x16\3\1\0\0"), "impossible length"},
        {SLICE("\x16\3\1\x40\1"), "impossible length"},
        {SLICE("\x16\3\1\0\1\2"), "does not begin with a hello"},
        {joined(in_records(slice_head(message, 9), 9), SLICE("\x15\3\1\0\2\1\0")), "interrupted"},
        {in_records(joined(message, message), RECORD_LIMIT), "more follows"},
        {in_records(padded_message(65500), RECORD_LIMIT), "larger than 64 KiB"},
    };
    EACH_ROW (row, rows) {
        struct hello hello;
        EXPECT(hello_parse(row->input, &hello) == PARSE_BAD, "%s", row->problem);
        EXPECT_PROBLEM(hello.problem, row->problem, FORMAT("row %td", row - rows));
    }
    expect_named(in_records(padded_message(65000), RECORD_LIMIT), "a.test", "a large hello");
}

TEST(a_hello_with_one_byte_changed_is_refused_with_a_cause_or_names_a_valid_host)
{
    struct slice input = in_records(message_with(SLICE(NAME_A)), 30);
    char *bytes = (char *)input.data;
    for (size_t i = 0; i < input.size; i++) {
        char original = bytes[i];
        for (int value = 0; value < 256; value++) {
            bytes[i] = (char)value;
            struct hello hello;
            struct host host;
            enum parse result = hello_parse(input, &hello);
            EXPECT((result == PARSE_BAD) == (hello.problem != NULL), "byte %zu = %d", i, value);
            if (result == PARSE_DONE && hello.named)
                EXPECT(!host_parse(slice_of(hello.name.text), &host), "byte %zu = %d", i, value);
        }
        bytes[i] = original;
    }
}

TEST(tls_is_told_from_other_protocols_by_its_first_bytes)
{
    assert_true(hello_begins(SLICE("\x16")) && hello_begins(SLICE("\x16\3")));
    assert_false(hello_begins(SLICE("")) || hello_begins(SLICE("\x16\2")));
    assert_false(hello_begins(SLICE("GET /")) || hello_begins(SLICE("SSH-2.0")));
}
