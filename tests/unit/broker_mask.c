#include "broker/mask.h"

#include <fnmatch.h>

#include "broker/credential.h"
#include "unit.h"

#define MIXED "a1B2c3D4e5F6g7H8i9J0k1L2"

static const struct mask_key KEY = {{1}};

static const char *derive(const struct mask_key *key, const char *sandbox, const char *name,
                          const char *value)
{
    struct secret *real = secret_create(slice_of(value));
    struct buffer *mask = unit_buffer();
    mask_derive(mask, key, sandbox, name, real);
    secret_free(real);
    return buffer_text(mask);
}

static const char *mask_of(const char *value)
{
    return derive(&KEY, "ci", "TOKEN", value);
}

TEST(a_mask_has_the_public_prefix_length_and_alphabet_of_its_token)
{
    static const struct {
        const char *prefix, *rest, *alphabet;
    } ROWS[] = {
        {"ghp_", MIXED, "[a-zA-Z0-9]"},
        {"sk-ant-api03-", MIXED MIXED MIXED, "[a-zA-Z0-9]"},
        {"acme_", MIXED, "[a-zA-Z0-9]"},
        {"AKIA", "Z2Y3X4W5V6U7T2S3", "[A-Z0-9]"},
        {"", "3f2a9c1e7b4d8f60a5c3e1d7b9f24680", "[a-f0-9]"},
        {"", "31415926535897932384", "[0-9]"},
    };
    EACH_ROW (row, ROWS) {
        const char *value = FORMAT("%s%s", row->prefix, row->rest), *mask = mask_of(value);
        const char *shape =
            FORMAT("%s%s", row->prefix, unit_repeat(row->alphabet, strlen(row->rest)));
        EXPECT(fnmatch(shape, mask, 0) == 0, "%s has the mask %s", value, mask);
        for (const char *part = row->rest; strlen(part) >= 6; part++)
            EXPECT(!slice_contains(slice_of(mask), slice_make(part, 6)), "%s shows %.6s", mask,
                   part);
    }
}

TEST(the_mask_of_a_uuid_is_a_uuid)
{
    const char *mask = mask_of("3f2a9c1e-7b4d-8f60-a5c3-e1d7b9f24680");
    const char *four = unit_repeat("[a-f0-9]", 4);
    const char *shape =
        FORMAT("%s%s%s", four, unit_repeat(FORMAT("%s-", four), 4), unit_repeat(four, 3));
    EXPECT(fnmatch(shape, mask, 0) == 0, "the mask is %s", mask);
}

TEST(a_mask_gives_away_no_word_of_a_passphrase_and_is_never_short)
{
    assert_null(strstr(mask_of("correct_horse_battery_staple_again"), "correct"));
    assert_null(strpbrk(mask_of("p-w.d!"), "-.!"));
    assert_int_equal(strlen(mask_of("x")), MASK_SHORTEST);
    assert_int_equal(strlen(mask_of("ghp_x")), strlen("ghp_") + MASK_SHORTEST);
}

TEST(a_mask_depends_on_gateway_sandbox_and_name_and_not_on_the_value)
{
    const char *value = "ghp_" MIXED, *mask = mask_of(value);
    assert_string_equal(mask_of("ghp_Z9y8X7w6V5u4T3s2R1q0P9o8"), mask);
    assert_string_not_equal(derive(&(struct mask_key){{[31] = 1}}, "ci", "TOKEN", value), mask);
    assert_string_not_equal(derive(&KEY, "cj", "TOKEN", value), mask);
    assert_string_not_equal(derive(&KEY, "ci", "OTHER", value), mask);
    assert_string_not_equal(derive(&KEY, "ciT", "OKEN", value), mask);
}

TEST(a_secret_is_found_in_other_text_unless_it_is_tiny)
{
    static const struct secret_config CONFIG;
    struct credential usual = {&CONFIG, .mask = "mask"}, tiny = usual;
    credential_set_value(&usual, SLICE("12345678"));
    credential_set_value(&tiny, SLICE("1234"));
    EXPECT(credential_is_in(&usual, SLICE("x=12345678;")), "a usual secret was missed");
    EXPECT(credential_is_in(&usual, SLICE("eDoxMjM0NTY3OA==")), "one in base64 was missed");
    EXPECT(!credential_is_in(&usual, SLICE("x=1234567;")), "part of a secret counted");
    EXPECT(credential_is_in(&tiny, SLICE("1234")), "a tiny secret was missed");
    EXPECT(!credential_is_in(&tiny, SLICE("x=1234;")), "a tiny secret counted inside other text");
    credential_free(&usual);
    credential_free(&tiny);
}

TEST(a_mask_copies_no_character_of_a_random_token)
{
    const char *mask = mask_of("sk-ant-api03-Zq_8Xk-3Lm9_Tt2-Vb7Nc4Rr6Yy1");
    assert_null(strpbrk(mask + strlen("sk-ant-api03-"), "-_"));
}
