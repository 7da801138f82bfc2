#include "proxy/socks.h"

#include "unit.h"

/* A parser waits at every cut of `message`, and then takes that and no more. */
static void expect_taken_whole(enum parse (*parse)(struct slice *input, void *result),
                               struct slice message, void *result, const char *row)
{
    for (size_t size = 0; size < message.size; size++) {
        struct slice part = unit_exact(slice_head(message, size));
        EXPECT(parse(&part, result) == PARSE_MORE && part.size == size, "%s, cut at %zu", row,
               size);
    }
    struct buffer *pipelined = unit_buffer();
    buffer_add(pipelined, message);
    buffer_add_text(pipelined, "next");
    struct slice input = buffer_slice(pipelined);
    EXPECT(parse(&input, result) == PARSE_DONE, "%s was not read", row);
    EXPECT_TEXT(input, "next", row);
}

static enum parse parse_greeting(struct slice *input, void *method)
{
    return socks_parse_greeting(input, method);
}

static enum parse parse_password(struct slice *input, void *unused)
{
    return socks_parse_password(input, &(struct socks_login){0});
}

static enum parse parse_request(struct slice *input, void *request)
{
    return socks_parse_request(input, request);
}

TEST(a_greeting_must_be_socks5_and_offer_a_method_that_is_served)
{
    enum socks_method method;
    expect_taken_whole(parse_greeting, SLICE("\5\3\1\2\0"), &method, "three methods");
    assert_int_equal(method, SOCKS_NO_AUTHENTICATION);
    expect_taken_whole(parse_greeting, SLICE("\5\1\2"), &method, "password only");
    assert_int_equal(method, SOCKS_PASSWORD);

    struct slice refused[] = {SLICE("\4"), SLICE("\5\0"), SLICE("\5\1\1"), SLICE("\5\1\1\0")};
    EACH_ROW (input, refused)
        EXPECT(socks_parse_greeting(input, &method) == PARSE_BAD, "row %td", input - refused);
}

TEST(a_password_message_is_taken_whole_unless_its_version_is_wrong)
{
    expect_taken_whole(parse_password, SLICE("\1\4user\4pass"), NULL, "user and password");
    expect_taken_whole(parse_password, SLICE("\1\0\0"), NULL, "both empty");
    struct slice input = SLICE("\5\4user\4pass");
    assert_int_equal(socks_parse_password(&input, &(struct socks_login){0}), PARSE_BAD);
}

TEST(a_connect_request_gives_its_target_wherever_it_is_split)
{
    const struct {
        struct slice message, name;
        const char *address;
        uint16_t port;
    } rows[] = {
        {SLICE("\5\1\0\3\6a.test\1\xbb"), SLICE("a.test"), NULL, 443},
        {SLICE("\5\1\0\3\10a.test\0x\0\x50"), SLICE("a.test\0x"), NULL, 80},
        {SLICE("\5\1\0\1\xc0\0\2\1\xff\xff"), {0}, "192.0.2.1", 65535},
        {SLICE("\5\1\0\4\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\1\0\x16"), {0}, "2001:db8::1", 22},
        {SLICE("\5\1\0\4\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f\0\0\1\0\1"), {0}, "127.0.0.1", 1},
    };
    EACH_ROW (row, rows) {
        const char *name = FORMAT("port %u", row->port);
        struct socks_request request;
        expect_taken_whole(parse_request, row->message, &request, name);
        EXPECT(request.port == row->port && request.by_name == !row->address, "%s", name);
        EXPECT_BYTES(request.name, row->name, name);
        if (row->address)
            EXPECT_TEXT(slice_of(address_format(&request.address).text), row->address, name);
    }
}

TEST(any_request_but_connect_gets_the_reply_that_says_why)
{
    const struct {
        const char *name;
        struct slice message;
        enum socks_reply objection;
    } rows[] = {
        {"CONNECT", SLICE("\5\1\0\3\1a\0\1"), SOCKS_SUCCEEDED},
        {"SOCKS4", SLICE("\4\1\0\3\1a\0\1"), SOCKS_FAILURE},
        {"BIND", SLICE("\5\2\0\3\1a\0\1"), SOCKS_COMMAND_UNSUPPORTED},
        {"UDP ASSOCIATE", SLICE("\5\3\0\3\1a\0\1"), SOCKS_COMMAND_UNSUPPORTED},
        {"address type 2", SLICE("\5\1\0\2\1a\0\1"), SOCKS_ADDRESS_UNSUPPORTED},
        {"port 0", SLICE("\5\1\0\3\1a\0\0"), SOCKS_FAILURE},
    };
    EACH_ROW (row, rows) {
        struct slice input = unit_exact(row->message);
        struct socks_request request;
        enum parse result = socks_parse_request(&input, &request);
        EXPECT(result == (row->objection ? PARSE_BAD : PARSE_DONE) &&
                   request.objection == row->objection,
               "%s: reply %d", row->name, (int)request.objection);
    }
}

TEST(a_refusal_is_reply_2_and_reveals_no_address)
{
    struct buffer *out = unit_buffer();
    socks_write_reply(out, SOCKS_NOT_ALLOWED);
    EXPECT_BYTES(buffer_slice(out), SLICE("\5\2\0\1\0\0\0\0\0\0"), "refusal");
}
