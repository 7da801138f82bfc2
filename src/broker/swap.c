#include "broker/swap.h"

#include "base/encoding.h"

/* A request that repeats a mask must not make the head grow without bound. */
enum { SWAP_LIMIT = 8 };

static const char *const CREDENTIAL_HEADERS[] = {
    "authorization",  "x-api-key",          "api-key",
    "apikey",         "x-api-token",        "x-auth-token",
    "x-auth-key",     "x-access-token",     "x-goog-api-key",
    "private-token",  "job-token",          "x-vault-token",
    "dd-api-key",     "dd-application-key", "ocp-apim-subscription-key",
    "x-nuget-apikey", "x-jfrog-art-api",    NULL,
};

/* Appends `text` with the mask replaced. Returns whether the mask was there. */
static bool replace_mask(struct buffer *out, struct slice text, const struct credential *credential,
                         unsigned *swaps)
{
    struct slice mask = slice_of(credential->mask);
    unsigned before = *swaps;
    for (const char *found;
         *swaps < SWAP_LIMIT && (found = memmem(text.data, text.size, mask.data, mask.size));) {
        buffer_add(out, slice_head(text, (size_t)(found - text.data)));
        buffer_add(out, secret_reveal(credential->real));
        text = slice_skip(text, (size_t)(found - text.data) + mask.size);
        ++*swaps;
    }
    buffer_add(out, text);
    return *swaps > before;
}

/* RFC 7617: base64 hides the mask, as the user name or as the password. */
static bool replace_in_basic(struct buffer *out, struct slice value,
                             const struct credential *credential, unsigned *swaps)
{
    SCOPED_BUFFER masked = {.secret = true};
    SCOPED_BUFFER real = {.secret = true};
    struct slice scheme, encoded;
    if (!slice_split(value, ' ', &scheme, &encoded) || !slice_is_caseless(scheme, "basic") ||
        !decode_base64(&masked, slice_trim(encoded)) ||
        !replace_mask(&real, buffer_slice(&masked), credential, swaps))
        return false;
    buffer_printf(out, "%.*s ", SLICE_ARGS(scheme));
    encode_base64(out, buffer_slice(&real));
    return true;
}

static void wipe_field(struct http_field *field)
{
    if (field->secret)
        explicit_bzero((char *)field->value.data, field->value.size);
}

static void swap_field(struct arena *arena, struct http_field *field,
                       const struct credential *credential, unsigned *swaps)
{
    SCOPED_BUFFER value = {.secret = true};
    if (!replace_in_basic(&value, field->value, credential, swaps) &&
        !replace_mask(&value, field->value, credential, swaps))
        return;
    wipe_field(field);
    field->value = arena_copy(arena, buffer_slice(&value));
    field->secret = true;
}

void swap_request(struct arena *arena, const credential_list *credentials, const struct host *host,
                  uint16_t port, struct http_message *request, text_list *used)
{
    if (http_echoes_request(request))
        return;

    VECTOR_EACH (credential, credentials) {
        if (!secret_config_names(credential->config, host, port))
            continue;
        unsigned swaps = 0;
        VECTOR_EACH (field, &request->fields)
            if (slice_among(field->name, CREDENTIAL_HEADERS))
                swap_field(arena, field, credential, &swaps);
        if (swaps)
            *VECTOR_ADD(arena, used) = credential->config->name;
    }
}

void swap_wipe(struct http_message *request)
{
    VECTOR_EACH (field, &request->fields)
        wipe_field(field);
}
