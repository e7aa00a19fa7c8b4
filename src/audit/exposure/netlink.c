#include "audit/exposure/netlink.h"

#include <libmnl/libmnl.h>
#include <linux/if_link.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <linux/xfrm.h>

enum {
    REPLY_MAX = 64 * KIB,
    ATTRIBUTES_MAX = 64
};

struct request {
    struct nlmsghdr header;
    char payload[64];
};

struct attributes {
    const struct nlattr *of[ATTRIBUTES_MAX];
};

static void *begin(struct request *request, uint16_t type, uint16_t flags, size_t size)
{
    *request = (struct request){.header = {.nlmsg_len = (uint32_t)NLMSG_SPACE(size),
                                           .nlmsg_type = type,
                                           .nlmsg_flags = NLM_F_REQUEST | flags}};
    return request->payload;
}

static bool ask(int bus, const struct request *request, mnl_cb_t on_message, void *context)
{
    struct mnl_socket *socket = mnl_socket_open2(bus, SOCK_CLOEXEC);
    if (!socket)
        return false;
    AUTO_FREE void *reply = allocate(REPLY_MAX, 1);
    int outcome = mnl_socket_sendto(socket, request, request->header.nlmsg_len) < 0 ? MNL_CB_ERROR
                                                                                    : MNL_CB_OK;
    while (outcome == MNL_CB_OK) {
        ssize_t length = mnl_socket_recvfrom(socket, reply, REPLY_MAX);
        outcome = length <= 0 ? MNL_CB_ERROR
                              : mnl_cb_run(reply, (size_t)length, 0, 0, on_message, context);
    }
    mnl_socket_close(socket);
    return outcome == MNL_CB_STOP;
}

static int keep_attribute(const struct nlattr *attribute, void *context)
{
    if (mnl_attr_get_type(attribute) < ATTRIBUTES_MAX)
        ((struct attributes *)context)->of[mnl_attr_get_type(attribute)] = attribute;
    return MNL_CB_OK;
}

static struct attributes attributes_of(const struct nlmsghdr *message, unsigned header_size)
{
    struct attributes found = {0};
    mnl_attr_parse(message, header_size, keep_attribute, &found);
    return found;
}

static struct attributes nested_in(const struct nlattr *attribute)
{
    struct attributes found = {0};
    if (attribute)
        mnl_attr_parse_nested(attribute, keep_attribute, &found);
    return found;
}

static json_int_t number_in(const struct nlattr *attribute, int absent)
{
    return attribute ? (int32_t)mnl_attr_get_u32(attribute) : absent;
}

static int on_link(const struct nlmsghdr *message, void *links)
{
    const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
    struct attributes link = attributes_of(message, sizeof *header);
    struct attributes info = nested_in(link.of[IFLA_LINKINFO]);
    const char *kind = info.of[IFLA_INFO_KIND] ? mnl_attr_get_str(info.of[IFLA_INFO_KIND]) : "";
    json_t *entry = json_pack(
        "{si sI sI sI sI}", "index", header->ifi_index, "mtu", number_in(link.of[IFLA_MTU], 0),
        "master", number_in(link.of[IFLA_MASTER], 0), "lower", number_in(link.of[IFLA_LINK], 0),
        "peer_space", number_in(link.of[IFLA_LINK_NETNSID], -1));
    put_text(entry, "name", link.of[IFLA_IFNAME] ? mnl_attr_get_str(link.of[IFLA_IFNAME]) : "");
    put_text(entry, "kind", kind);
    const struct nlattr *offload =
        text_equal(kind, "tun") ? nested_in(info.of[IFLA_INFO_DATA]).of[IFLA_TUN_VNET_HDR] : NULL;
    if (offload)
        json_object_set_new(entry, "offload_header", json_boolean(mnl_attr_get_u8(offload)));
    json_array_append_new(links, entry);
    return MNL_CB_OK;
}

json_t *netlink_links(void)
{
    struct request request;
    AUTO_JSON json_t *links = json_array();
    begin(&request, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
    return ask(NETLINK_ROUTE, &request, on_link, links) ? json_incref(links) : NULL;
}

static int on_route(const struct nlmsghdr *message, void *link)
{
    const struct rtmsg *route = mnl_nlmsg_get_payload(message);
    if (route->rtm_dst_len || route->rtm_table != RT_TABLE_MAIN)
        return MNL_CB_OK;
    /* The kernel lists them best first. */
    *(long *)link = (long)number_in(attributes_of(message, sizeof *route).of[RTA_OIF], 0);
    return MNL_CB_STOP;
}

long netlink_default_link(void)
{
    struct request request;
    long link = 0;
    struct rtmsg *route = begin(&request, RTM_GETROUTE, NLM_F_DUMP, sizeof *route);
    route->rtm_family = AF_INET;
    ask(NETLINK_ROUTE, &request, on_route, &link);
    return link;
}

static int on_namespace_id(const struct nlmsghdr *message, void *id)
{
    *(long *)id =
        (long)number_in(attributes_of(message, sizeof(struct rtgenmsg)).of[NETNSA_NSID], -1);
    return MNL_CB_STOP;
}

long netlink_namespace_id(int namespace_fd)
{
    struct request request;
    long id = -1;
    begin(&request, RTM_GETNSID, 0, sizeof(struct rtgenmsg));
    mnl_attr_put_u32(&request.header, NETNSA_FD, (uint32_t)namespace_fd);
    ask(NETLINK_ROUTE, &request, on_namespace_id, &id);
    return id;
}

static int on_policy_counts(const struct nlmsghdr *message, void *count)
{
    const struct nlattr *info = attributes_of(message, sizeof(uint32_t)).of[XFRMA_SPD_INFO];
    if (info) {
        const struct xfrmu_spdinfo *counts = mnl_attr_get_payload(info);
        *(long *)count = (long)counts->incnt + counts->outcnt + counts->fwdcnt;
    }
    return MNL_CB_STOP;
}

long netlink_xfrm_policies(void)
{
    struct request request;
    long count = -1;
    begin(&request, XFRM_MSG_GETSPDINFO, 0, sizeof(uint32_t));
    ask(NETLINK_XFRM, &request, on_policy_counts, &count);
    return count;
}

static int on_unix_socket(const struct nlmsghdr *message, void *peers)
{
    const struct unix_diag_msg *socket = mnl_nlmsg_get_payload(message);
    const struct nlattr *peer = attributes_of(message, sizeof *socket).of[UNIX_DIAG_PEER];
    char inode[16];
    if (peer && text_format(inode, sizeof inode, "%u", socket->udiag_ino))
        put_format(peers, inode, "%u", mnl_attr_get_u32(peer));
    return MNL_CB_OK;
}

bool netlink_unix_peers(json_t *peers)
{
    struct request request;
    struct unix_diag_req *query = begin(&request, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, sizeof *query);
    *query = (struct unix_diag_req){
        .sdiag_family = AF_UNIX, .udiag_states = UINT32_MAX, .udiag_show = UDIAG_SHOW_PEER};
    return ask(NETLINK_SOCK_DIAG, &request, on_unix_socket, peers);
}
