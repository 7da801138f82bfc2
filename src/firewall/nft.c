#include "firewall/nft.h"

#include <libnftnl/chain.h>
#include <libnftnl/common.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/set.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include "base/file.h"

#define TABLE "exitgate"

/* A list of elements has a 16-bit length. */
enum { ELEMENTS_PER_MESSAGE = 1000, PORT_OFFSET = 2 };

static const struct {
    uint32_t size;
    uint32_t type;   /* as nft numbers them, so that it can list the set */
    uint32_t offset; /* of the destination address in the header */
    uint8_t family;
} KEYS[] = {
    [NFT_KEY_IPV4] = {4, 7, 16, NFPROTO_IPV4},
    [NFT_KEY_IPV6] = {16, 8, 24, NFPROTO_IPV6},
    [NFT_KEY_PORT] = {2, 13},
};

static struct nlmsghdr *begin_message(struct nft *nft, uint16_t type, uint16_t flags)
{
    return nftnl_nlmsg_build_hdr(netlink_reserve(&nft->batch), type, NFPROTO_INET,
                                 NLM_F_CREATE | NLM_F_ACK | flags, 0);
}

void nft_begin(struct nft *nft)
{
    *nft = (struct nft){0};
    netlink_commit(&nft->batch, nftnl_batch_begin(netlink_reserve(&nft->batch), 0));
    struct nftnl_table *table = memory_checked(nftnl_table_alloc());
    nftnl_table_set_str(table, NFTNL_TABLE_NAME, TABLE);
    struct nlmsghdr *message = begin_message(nft, NFT_MSG_NEWTABLE, 0);
    nftnl_table_nlmsg_build_payload(message, table);
    netlink_commit(&nft->batch, message);
    nftnl_table_free(table);
}

bool nft_commit(struct nft *nft)
{
    netlink_commit(&nft->batch, nftnl_batch_end(netlink_reserve(&nft->batch), 0));
    SCOPED_FD fd = netlink_open(NETLINK_NETFILTER);
    if (fd < 0)
        buffer_free(&nft->batch.bytes);
    return fd >= 0 && netlink_send(fd, &nft->batch);
}

void nft_chain(struct nft *nft, const char *name, const char *type, uint32_t hook, int priority,
               uint32_t policy)
{
    struct nftnl_chain *chain = memory_checked(nftnl_chain_alloc());
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, type);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
    nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, priority);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, policy);
    struct nlmsghdr *message = begin_message(nft, NFT_MSG_NEWCHAIN, 0);
    nftnl_chain_nlmsg_build_payload(message, chain);
    netlink_commit(&nft->batch, message);
    nftnl_chain_free(chain);
}

static struct nftnl_set *name_set(const char *name)
{
    struct nftnl_set *set = memory_checked(nftnl_set_alloc());
    nftnl_set_set_str(set, NFTNL_SET_TABLE, TABLE);
    nftnl_set_set_str(set, NFTNL_SET_NAME, name);
    return set;
}

/* Takes an even number of edges off the front, or all that are left. */
static void add_elements(struct nft *nft, const char *name, uint32_t key_size, struct slice *edges)
{
    struct nftnl_set *set = name_set(name);
    for (size_t i = 0; i < ELEMENTS_PER_MESSAGE && edges->size; i++) {
        struct nftnl_set_elem *element = memory_checked(nftnl_set_elem_alloc());
        nftnl_set_elem_set(element, NFTNL_SET_ELEM_KEY, edges->data, key_size);
        if (i % 2)
            nftnl_set_elem_set_u32(element, NFTNL_SET_ELEM_FLAGS, NFT_SET_ELEM_INTERVAL_END);
        nftnl_set_elem_add(set, element);
        *edges = slice_skip(*edges, key_size);
    }
    struct nlmsghdr *message = begin_message(nft, NFT_MSG_NEWSETELEM, 0);
    nftnl_set_elems_nlmsg_build_payload(message, set);
    netlink_commit(&nft->batch, message);
    nftnl_set_free(set);
}

void nft_interval_set(struct nft *nft, const char *name, enum nft_key key, struct slice edges)
{
    struct nftnl_set *set = name_set(name);
    nftnl_set_set_u32(set, NFTNL_SET_ID, ++nft->set_count);
    nftnl_set_set_u32(set, NFTNL_SET_FLAGS, NFT_SET_INTERVAL);
    nftnl_set_set_u32(set, NFTNL_SET_KEY_TYPE, KEYS[key].type);
    nftnl_set_set_u32(set, NFTNL_SET_KEY_LEN, KEYS[key].size);
    struct nlmsghdr *message = begin_message(nft, NFT_MSG_NEWSET, 0);
    nftnl_set_nlmsg_build_payload(message, set);
    netlink_commit(&nft->batch, message);
    nftnl_set_free(set);
    while (edges.size)
        add_elements(nft, name, KEYS[key].size, &edges);
}

void nft_rule(struct nft *nft, const char *chain)
{
    nft->rule = memory_checked(nftnl_rule_alloc());
    nftnl_rule_set_str(nft->rule, NFTNL_RULE_TABLE, TABLE);
    nftnl_rule_set_str(nft->rule, NFTNL_RULE_CHAIN, chain);
}

static struct nftnl_expr *add_expression(struct nft *nft, const char *kind)
{
    struct nftnl_expr *expression = memory_checked(nftnl_expr_alloc(kind));
    nftnl_rule_add_expr(nft->rule, expression);
    return expression;
}

static void end_rule(struct nft *nft)
{
    struct nlmsghdr *message = begin_message(nft, NFT_MSG_NEWRULE, NLM_F_APPEND);
    nftnl_rule_nlmsg_build_payload(message, nft->rule);
    netlink_commit(&nft->batch, message);
    nftnl_rule_free(nft->rule);
    nft->rule = NULL;
}

static void load_payload(struct nft *nft, uint32_t header, uint32_t offset, size_t size)
{
    struct nftnl_expr *payload = add_expression(nft, "payload");
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_BASE, header);
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_LEN, (uint32_t)size);
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
}

static void require_equal(struct nft *nft, struct slice value)
{
    struct nftnl_expr *compare = add_expression(nft, "cmp");
    nftnl_expr_set_u32(compare, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    nftnl_expr_set_u32(compare, NFTNL_EXPR_CMP_OP, NFT_CMP_EQ);
    nftnl_expr_set(compare, NFTNL_EXPR_CMP_DATA, value.data, (uint32_t)value.size);
}

static void require_member(struct nft *nft, const char *set)
{
    struct nftnl_expr *lookup = add_expression(nft, "lookup");
    nftnl_expr_set_u32(lookup, NFTNL_EXPR_LOOKUP_SREG, NFT_REG_1);
    nftnl_expr_set_str(lookup, NFTNL_EXPR_LOOKUP_SET, set);
}

static void match_meta(struct nft *nft, uint32_t key, uint8_t value)
{
    struct nftnl_expr *meta = add_expression(nft, "meta");
    nftnl_expr_set_u32(meta, NFTNL_EXPR_META_KEY, key);
    nftnl_expr_set_u32(meta, NFTNL_EXPR_META_DREG, NFT_REG_1);
    require_equal(nft, slice_make(&value, 1));
}

void nft_match_protocol(struct nft *nft, uint8_t protocol)
{
    match_meta(nft, NFT_META_L4PROTO, protocol);
}

void nft_match_port(struct nft *nft, uint16_t port)
{
    port = htons(port);
    load_payload(nft, NFT_PAYLOAD_TRANSPORT_HEADER, PORT_OFFSET, sizeof port);
    require_equal(nft, slice_make(&port, sizeof port));
}

void nft_match_port_in(struct nft *nft, const char *set)
{
    load_payload(nft, NFT_PAYLOAD_TRANSPORT_HEADER, PORT_OFFSET, sizeof(uint16_t));
    require_member(nft, set);
}

static void load_destination(struct nft *nft, enum nft_key family, size_t size)
{
    match_meta(nft, NFT_META_NFPROTO, KEYS[family].family);
    load_payload(nft, NFT_PAYLOAD_NETWORK_HEADER, KEYS[family].offset, size);
}

void nft_match_destination(struct nft *nft, const struct range *range)
{
    struct slice prefix = address_bytes(&range->first);
    prefix.size -= (128U - range->prefix) / 8;
    load_destination(nft, address_is_v4(&range->first) ? NFT_KEY_IPV4 : NFT_KEY_IPV6, prefix.size);
    require_equal(nft, prefix);
}

void nft_match_destination_in(struct nft *nft, enum nft_key family, const char *set)
{
    load_destination(nft, family, KEYS[family].size);
    require_member(nft, set);
}

void nft_accept(struct nft *nft)
{
    struct nftnl_expr *verdict = add_expression(nft, "immediate");
    nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_VERDICT, NF_ACCEPT);
    end_rule(nft);
}

void nft_redirect(struct nft *nft, uint16_t port)
{
    struct nftnl_expr *value = add_expression(nft, "immediate");
    nftnl_expr_set_u32(value, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
    nftnl_expr_set_u16(value, NFTNL_EXPR_IMM_DATA, htons(port));
    nftnl_expr_set_u32(add_expression(nft, "redir"), NFTNL_EXPR_REDIR_REG_PROTO_MIN, NFT_REG_1);
    end_rule(nft);
}

void nft_log(struct nft *nft, uint16_t group)
{
    nftnl_expr_set_u16(add_expression(nft, "log"), NFTNL_EXPR_LOG_GROUP, group);
    end_rule(nft);
}

void nft_reject(struct nft *nft, bool tcp_reset)
{
    struct nftnl_expr *reject = add_expression(nft, "reject");
    nftnl_expr_set_u32(reject, NFTNL_EXPR_REJECT_TYPE,
                       tcp_reset ? NFT_REJECT_TCP_RST : NFT_REJECT_ICMPX_UNREACH);
    nftnl_expr_set_u8(reject, NFTNL_EXPR_REJECT_CODE,
                      tcp_reset ? 0 : NFT_REJECT_ICMPX_ADMIN_PROHIBITED);
    end_rule(nft);
}
