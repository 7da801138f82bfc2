#include "base/clock.h"

#include <time.h>

int64_t clock_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool clock_parse(const char *text, int64_t *seconds)
{
    struct tm fields = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &fields);
    rest = rest && *rest ? strptime(rest + 1, "%H:%M:%S", &fields) : NULL;
    rest = rest ? strptime(rest + strspn(rest, ".0123456789"), "%z", &zone) : NULL;
    *seconds = timegm(&fields) - zone.tm_gmtoff;
    return rest && !*rest;
}

void clock_format(struct buffer *out)
{
    static time_t formatted_second;
    static char formatted[32];

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (now.tv_sec != formatted_second) {
        struct tm fields;
        strftime(formatted, sizeof formatted, "%Y-%m-%dT%H:%M:%S.", gmtime_r(&now.tv_sec, &fields));
        formatted_second = now.tv_sec;
    }
    buffer_add_text(out, formatted);
    for (long unit = 100000000; unit >= 1000000; unit /= 10)
        buffer_add_byte(out, (char)('0' + now.tv_nsec / unit % 10));
    buffer_add_byte(out, 'Z');
}
