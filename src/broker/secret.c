#include "broker/secret.h"

#include <stdlib.h>

#include "base/memory.h"

/* A shorter value turns up inside unrelated text by chance. */
enum { DISTINCTIVE_SIZE = 8 };

struct secret {
    size_t size;
    char bytes[];
};

struct secret *secret_create(struct slice bytes)
{
    struct secret *secret = memory_raw(sizeof *secret + bytes.size);
    secret->size = bytes.size;
    memcpy(secret->bytes, bytes.data, bytes.size);
    return secret;
}

void secret_free(struct secret *secret)
{
    if (secret)
        explicit_bzero(secret->bytes, secret->size);
    free(secret);
}

struct slice secret_reveal(const struct secret *secret)
{
    return slice_make(secret->bytes, secret->size);
}

bool secret_is_in(const struct secret *secret, struct slice text)
{
    return secret->size >= DISTINCTIVE_SIZE ? slice_contains(text, secret_reveal(secret))
                                            : slice_equal(text, secret_reveal(secret));
}
