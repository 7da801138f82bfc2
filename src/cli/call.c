#include "cli/call.h"

#include "base/file.h"
#include "http/http1.h"
#include "io/socket.h"

enum { ANSWER_LIMIT = 64 * 1024 * 1024 };

static json_t *read_answer(struct slice text, struct error *error)
{
    SCOPED_ARENA arena = {0};
    struct http_message response;
    struct slice head;
    if (http1_scan_head(&(struct http1_scanner){0}, text, &head) != PARSE_DONE ||
        http1_parse_response(&arena, head, &(struct http_message){0}, &response)) {
        error_set(error, "the gateway gave no answer");
        return NULL;
    }
    json_t *answer = json_loadb(text.data + head.size, text.size - head.size, 0, NULL);
    if (answer && response.status == 200)
        return answer;
    const char *problem = json_string_value(json_object_get(answer, "error"));
    error_set(error, "%s", problem ? problem : "the gateway's answer is malformed");
    json_decref(answer);
    return NULL;
}

json_t *call_gateway(const char *socket, const char *method, const char *path, struct error *error)
{
    SCOPED_BUFFER request = {0};
    SCOPED_BUFFER answer = {0};
    SCOPED_FD fd = socket_connect_unix(socket);
    buffer_printf(&request, "%s %s HTTP/1.1\r\nHost: exitgate\r\n\r\n", method, path);
    if (fd >= 0 && send(fd, buffer_text(&request), buffer_size(&request), MSG_NOSIGNAL) > 0 &&
        file_read_all(fd, ANSWER_LIMIT, &answer))
        return read_answer(buffer_slice(&answer), error);
    error_set(error,
              "cannot reach a gateway at %s: %m; is `exitgate serve` running, with the same -c?",
              socket);
    return NULL;
}
