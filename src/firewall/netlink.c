#include "firewall/netlink.h"

#include <errno.h>
#include <sys/socket.h>

enum { MESSAGE_SIZE_LIMIT = 64 * 1024, REPLY_SIZE = 8192 };

char *netlink_reserve(struct netlink_batch *batch)
{
    return buffer_reserve(&batch->bytes, MESSAGE_SIZE_LIMIT);
}

void netlink_commit(struct netlink_batch *batch, const struct nlmsghdr *message)
{
    batch->acknowledgements += (message->nlmsg_flags & NLM_F_ACK) != 0;
    buffer_commit(&batch->bytes, NLMSG_ALIGN(message->nlmsg_len));
}

struct nlmsghdr *netlink_begin(struct netlink_batch *batch, uint16_t type, uint16_t flags,
                               size_t extra_size)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(netlink_reserve(batch));
    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    mnl_nlmsg_put_extra_header(message, extra_size);
    return message;
}

int netlink_open(int protocol)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
    int yes = 1;
    if (fd >= 0) /* an error need not quote the whole request */
        setsockopt(fd, SOL_NETLINK, NETLINK_CAP_ACK, &yes, sizeof yes);
    return fd;
}

/* The kernel has answered by the time send() returns, so nothing is waited for. */
static bool read_acknowledgements(int fd, unsigned due)
{
    _Alignas(struct nlmsghdr) char reply[REPLY_SIZE];
    int first_error = 0;
    for (ssize_t size; (size = recv(fd, reply, sizeof reply, 0)) > 0;) {
        int left = (int)size;
        for (const struct nlmsghdr *message = (void *)reply; mnl_nlmsg_ok(message, left);
             message = mnl_nlmsg_next(message, &left)) {
            if (message->nlmsg_type != NLMSG_ERROR)
                continue;
            const struct nlmsgerr *result = mnl_nlmsg_get_payload(message);
            first_error = first_error ? first_error : -result->error;
            due--;
        }
    }
    errno = first_error ? first_error : EPROTO;
    return !first_error && due == 0;
}

bool netlink_send(int fd, struct netlink_batch *batch)
{
    struct slice bytes = buffer_slice(&batch->bytes);
    int room = (int)bytes.size + MESSAGE_SIZE_LIMIT;
    if (setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof room) != 0)
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    bool done = send(fd, bytes.data, bytes.size, 0) == (ssize_t)bytes.size &&
                read_acknowledgements(fd, batch->acknowledgements);
    int cause = errno;
    buffer_free(&batch->bytes);
    batch->acknowledgements = 0;
    errno = cause;
    return done;
}
