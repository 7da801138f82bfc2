#include "broker/source.h"

#include <stdlib.h>

#include "base/file.h"
#include "http/message.h"

static bool read_variable(const struct secret_config *config, struct buffer *out,
                          struct error *error)
{
    const char *value = getenv(config->source_name);
    buffer_add_text(out, value);
    if (value)
        return true;
    /* On the command line, the "name" may be a token that the shell put in its place. */
    if (!config->place.line)
        return FAIL(error, "its variable is not set; export it, and give its name without a $");
    return FAIL(error, "the variable %s is not set", config->source_name);
}

static bool read_file(const struct secret_config *config, struct buffer *out, struct error *error)
{
    return file_read(config->source_name, SECRET_LIMIT, out, error);
}

static bool (*const READERS[])(const struct secret_config *, struct buffer *, struct error *) = {
    [SOURCE_ENV] = read_variable,
    [SOURCE_FILE] = read_file,
};

static bool check_value(struct slice value, struct error *error)
{
    if (!value.size)
        return FAIL(error, "its value is empty");
    if (value.size > SECRET_LIMIT)
        return FAIL(error, "its value is larger than %d KiB", SECRET_LIMIT / 1024);
    if (!http_is_field_text(value) || slice_has(value, '\t'))
        return FAIL(error, "its value holds a control character or more than one line");
    return true;
}

struct secret *source_fetch(const struct secret_config *config, struct error *error)
{
    SCOPED_BUFFER bytes = {.secret = true};
    if (READERS[config->source](config, &bytes, error)) {
        struct slice value = buffer_slice(&bytes);
        slice_drop_prefix(&value, "\ufeff");
        value = slice_trim(value);
        if (check_value(value, error))
            return secret_create(value);
    }
    place_error(error, &config->place, "secret %s: %s", secret_config_shown_name(config),
                error->text);
    return NULL;
}
