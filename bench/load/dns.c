/* Questions for an address, over UDP. */
#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <err.h>
#include <resolv.h>
#include <string.h>

#include "load.h"

static void open_dns(struct line *line)
{
    line_connect(line, SOCK_DGRAM);
}

static void ask_dns(struct line *line)
{
    line_advance(line);
    uint8_t query[NS_PACKETSZ] = {(uint8_t)(line->serial >> 8), (uint8_t)line->serial, 1, 0, 0, 1};
    int name_size = dn_comp(line->host, query + NS_HFIXEDSZ, NS_MAXCDNAME, NULL, NULL);
    if (name_size < 0)
        errx(1, "%s is not a name", line->host);
    uint8_t *end = query + NS_HFIXEDSZ + name_size;
    end[1] = ns_t_a;
    end[3] = ns_c_in;
    line_send(line, query, (size_t)(end + NS_QFIXEDSZ - query));
}

static void await_dns(struct line *line)
{
    uint8_t reply[NS_PACKETSZ];
    size_t size = line_receive(line, reply, sizeof reply);
    const char *answer = line->load->answer;
    in_addr_t address = answer ? inet_addr(answer) : 0;
    if (size < NS_HFIXEDSZ || (reply[0] << 8 | reply[1]) != (uint16_t)line->serial ||
        (reply[3] & 15) != (answer ? ns_r_noerror : ns_r_nxdomain) ||
        (answer && !memmem(reply, size, &address, sizeof address)))
        errx(1, "the answer for %s is wrong", line->host);
}

const struct protocol DNS = {"dns", open_dns, ask_dns, await_dns};
