#include "base/error.h"

#include <stdio.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/file.h"

void error_set(struct error *error, const char *format, ...)
{
    struct error next;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.text, sizeof next.text, format, arguments);
    va_end(arguments);
    *error = next;
}

void say(const char *format, ...)
{
    SCOPED_BUFFER text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);

    SCOPED_BUFFER line = {0};
    buffer_add_text(&line, "exitgate: ");
    encode_printable(&line, buffer_slice(&text));
    buffer_add_byte(&line, '\n');
    file_write_all(STDERR_FILENO, buffer_slice(&line));
}
