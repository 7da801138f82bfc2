/* Builds one atomic nftables transaction on the table `inet exitgate`, in words close to nft's. */
#pragma once

#include "base/address.h"
#include "firewall/netlink.h"

struct nft {
    struct netlink_batch batch;
    struct nftnl_rule *rule; /* being built */
    uint32_t set_count;
};

/* Begins the transaction, with the table. */
void nft_begin(struct nft *nft);
/* Applies all of it to the current network namespace, or none. On failure errno says why. */
MUST_CHECK bool nft_commit(struct nft *nft);

/* A base chain. `type` is "nat" or "filter", `hook` an NF_INET_ hook and `policy` a verdict. */
void nft_chain(struct nft *nft, const char *name, const char *type, uint32_t hook, int priority,
               uint32_t policy);

enum nft_key { NFT_KEY_IPV4, NFT_KEY_IPV6, NFT_KEY_PORT };

/*
 * A set of intervals. `edges` holds keys in network order, ascending: the first begins an interval,
 * the second is the first key after it, and so on. The last interval may run to the end.
 */
void nft_interval_set(struct nft *nft, const char *name, enum nft_key key, struct slice edges);

/* A rule is nft_rule(), any matches, and then one of the endings. */
void nft_rule(struct nft *nft, const char *chain);

void nft_match_protocol(struct nft *nft, uint8_t protocol);
void nft_match_port(struct nft *nft, uint16_t port);
void nft_match_port_in(struct nft *nft, const char *set);
/* The range's prefix is a whole number of bytes. */
void nft_match_destination(struct nft *nft, const struct range *range);
void nft_match_destination_in(struct nft *nft, enum nft_key family, const char *set);

void nft_accept(struct nft *nft);
void nft_redirect(struct nft *nft, uint16_t port);
void nft_log(struct nft *nft, uint16_t group);
void nft_reject(struct nft *nft, bool tcp_reset);
