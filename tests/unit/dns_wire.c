#include "dns/wire.h"

#include "unit.h"

/* Headers, for one question with and without an additional record. */
#define PLAIN "\x12\x34\1\0\0\1\0\0\0\0\0\0"
#define EXTENDED "\x12\x34\1\0\0\1\0\0\0\0\0\1"
#define NAME "\3WwW\4test\0"
#define QUESTION NAME "\0\1\0\1"
#define OPT(size, version) "\0\0\x29" size "\0" version "\0\0\0\0"

static struct slice reply_to(struct slice packet, struct dns_reply reply)
{
    struct dns_query query;
    enum dns_code code = dns_parse_query(unit_exact(packet), &query);
    if (code != DNS_NOERROR)
        reply.code = code;
    struct buffer *out = unit_buffer();
    dns_write_reply(out, &query, &reply, query.datagram_limit);
    return buffer_slice(out);
}

TEST(only_a_well_formed_lone_question_is_answered)
{
    const struct {
        const char *name;
        struct slice packet;
        enum dns_code code;
    } rows[] = {
        {"plain", SLICE(PLAIN QUESTION), DNS_NOERROR},
        {"EDNS", SLICE(EXTENDED QUESTION OPT("\4\0", "\0")), DNS_NOERROR},
        {"the root", SLICE(PLAIN "\0\0\2\0\1"), DNS_NOERROR},
        {"a response", SLICE("\x12\x34\x81\0\0\1\0\0\0\0\0\0" QUESTION), DNS_NO_REPLY},
        {"an update", SLICE("\x12\x34\x28\0\0\1\0\0\0\0\0\0" QUESTION), DNS_NOTIMP},
        {"class CHAOS", SLICE(PLAIN NAME "\0\x10\0\3"), DNS_NOTIMP},
        {"no question", SLICE("\x12\x34\1\0\0\0\0\0\0\0\0\0"), DNS_FORMERR},
        {"two questions", SLICE("\x12\x34\1\0\0\2\0\0\0\0\0\0" QUESTION QUESTION), DNS_FORMERR},
        {"an answer", SLICE("\x12\x34\1\0\0\1\0\1\0\0\0\0" QUESTION), DNS_FORMERR},
        {"a pointer to itself", SLICE(PLAIN "\xc0\x0c\0\1\0\1"), DNS_FORMERR},
        {"trailing bytes", SLICE(PLAIN QUESTION "x"), DNS_FORMERR},
        {"another record", SLICE(EXTENDED QUESTION "\0\0\x10\0\1\0\0\0\0\0\0"), DNS_FORMERR},
        {"EDNS version 1", SLICE(EXTENDED QUESTION OPT("\4\0", "\1")), DNS_BADVERS},
    };
    EACH_ROW (row, rows) {
        struct dns_query query;
        enum dns_code code = dns_parse_query(unit_exact(row->packet), &query);
        EXPECT(code == row->code, "%s: code %d, not %d", row->name, code, row->code);
    }
}

TEST(a_query_cut_at_any_byte_is_not_taken_for_a_question)
{
    struct slice packet = SLICE(EXTENDED QUESTION OPT("\4\0", "\0"));
    for (size_t size = 0; size <= packet.size; size++) {
        struct dns_query query;
        enum dns_code expected = size < 12 ? DNS_NO_REPLY : DNS_FORMERR;
        enum dns_code code = dns_parse_query(unit_exact(slice_head(packet, size)), &query);
        EXPECT(code == (size == packet.size ? DNS_NOERROR : expected), "cut at %zu", size);
    }
}

TEST(a_question_may_be_as_long_as_dns_allows_and_no_longer)
{
    static const struct {
        size_t labels[4];
        enum dns_code code;
    } ROWS[] = {
        {{63, 63, 63, 61}, DNS_NOERROR},
        {{63, 63, 63, 62}, DNS_FORMERR},
        {{64, 1, 1, 1}, DNS_FORMERR},
    };
    EACH_ROW (row, ROWS) {
        struct buffer *packet = unit_buffer();
        buffer_add(packet, SLICE(PLAIN));
        EACH_ROW (size, row->labels)
            buffer_add_counted(packet, slice_of(unit_repeat("a", *size)), 1);
        buffer_add(packet, SLICE("\0\0\1\0\1"));
        struct dns_query query;
        EXPECT(dns_parse_query(buffer_slice(packet), &query) == row->code, "labels %zu to %zu",
               row->labels[0], row->labels[3]);
    }
}

TEST(a_dot_inside_a_label_cannot_pass_for_an_allowed_name)
{
    const struct {
        struct slice packet;
        const char *text;
        bool valid;
    } rows[] = {
        {SLICE(PLAIN QUESTION), "WwW.test.", true},
        {SLICE(PLAIN "\10www.test\0\0\1\0\1"), "www\\.test.", false},
    };
    EACH_ROW (row, rows) {
        struct dns_query query;
        struct host host;
        struct buffer *name = unit_buffer();
        assert_int_equal(dns_parse_query(row->packet, &query), DNS_NOERROR);
        dns_format_name(name, &query);
        EXPECT_TEXT(buffer_slice(name), row->text, row->text);
        EXPECT(!host_parse(buffer_slice(name), &host) == row->valid, "%s", row->text);
    }
}

TEST(an_answer_repeats_the_question_in_the_clients_letter_case)
{
    struct address v4 = unit_address("192.0.2.1"), v6 = unit_address("2001:db8::1");
    struct dns_reply reply = {.addresses = {&v4, 1}, .ttl = 300};
    EXPECT_BYTES(reply_to(SLICE(PLAIN QUESTION), reply),
                 SLICE("\x12\x34\x81\x80\0\1\0\1\0\0\0\0" QUESTION
                       "\xc0\x0c\0\1\0\1\0\0\1\x2c\0\4\xc0\0\2\1"),
                 "A");
    reply.addresses.items = &v6;
    EXPECT_BYTES(reply_to(SLICE(PLAIN NAME "\0\x1c\0\1"), reply),
                 SLICE("\x12\x34\x81\x80\0\1\0\1\0\0\0\0" NAME "\0\x1c\0\1"
                       "\xc0\x0c\0\x1c\0\1\0\0\1\x2c\0\x10"
                       "\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\1"),
                 "AAAA");
}

TEST(a_denied_name_is_nxdomain_and_says_blocked_to_clients_with_edns)
{
    struct dns_reply reply = {.code = DNS_NXDOMAIN, .blocked = true};
    EXPECT_BYTES(reply_to(SLICE(PLAIN QUESTION), reply),
                 SLICE("\x12\x34\x81\x83\0\1\0\0\0\0\0\0" QUESTION), "plain");
    EXPECT_BYTES(reply_to(SLICE(EXTENDED QUESTION OPT("\4\0", "\0")), reply),
                 SLICE("\x12\x34\x81\x83\0\1\0\0\0\0\0\1" QUESTION
                       "\0\0\x29\4\xd0\0\0\0\0\0\6\0\x0f\0\2\0\x0f"),
                 "EDNS");
}

TEST(a_query_that_cannot_be_served_gets_a_well_formed_error)
{
    EXPECT_BYTES(reply_to(SLICE(PLAIN "\xc0\x0c"), (struct dns_reply){0}),
                 SLICE("\x12\x34\x81\x81\0\0\0\0\0\0\0\0"), "FORMERR");
    EXPECT_BYTES(reply_to(SLICE(EXTENDED QUESTION OPT("\4\0", "\1")), (struct dns_reply){0}),
                 SLICE("\x12\x34\x81\x80\0\1\0\0\0\0\0\1" QUESTION "\0\0\x29\4\xd0\1\0\0\0\0\0"),
                 "BADVERS");
}

TEST(an_answer_too_large_for_the_client_is_marked_truncated)
{
    const struct {
        const char *name;
        struct slice packet;
        size_t fitting;
    } rows[] = {
        {"plain", SLICE(PLAIN QUESTION), 30},
        {"EDNS below 512", SLICE(EXTENDED QUESTION OPT("\0\1", "\0")), 29},
        {"EDNS of 1024", SLICE(EXTENDED QUESTION OPT("\4\0", "\0")), 61},
        {"EDNS above 1232", SLICE(EXTENDED QUESTION OPT("\xff\xff", "\0")), 74},
    };
    struct address addresses[80];
    EACH_ROW (address, addresses)
        *address = unit_address("192.0.2.1");
    EACH_ROW (row, rows) {
        struct dns_reply reply = {.addresses = {addresses, row->fitting}};
        struct slice whole = reply_to(row->packet, reply);
        EXPECT(!(whole.data[2] & 2) && whole.data[7] == (char)row->fitting, "%s: cut", row->name);
        reply.addresses.count++;
        struct slice cut = reply_to(row->packet, reply);
        EXPECT(cut.data[2] & 2 && cut.data[7] == 0 && cut.size == row->packet.size, "%s: not cut",
               row->name);
    }
}

TEST(the_record_names_common_types_and_calls_the_rest_other)
{
    assert_string_equal(dns_type_name(DNS_AAAA), "AAAA");
    assert_string_equal(dns_type_name(255), "ANY");
    assert_string_equal(dns_type_name(3), "other");
    assert_string_equal(dns_type_name(256), "other");
}
