#include "init/connections.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "base/io.h"
#include "wire/names.h"

#define OPEN_STATES (1U << TCP_ESTABLISHED | 1U << TCP_CLOSE_WAIT | 1U << TCP_FIN_WAIT2)

static void ask(int fd, uint16_t type, uint16_t flags, struct inet_diag_req_v2 request)
{
    const struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 request;
    } message = {
        {.nlmsg_len = sizeof message, .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags},
        request};
    send(fd, &message, sizeof message, 0);
}

/* Between two ends in the guest, both addresses are the same, or the loopback's, or those of a
 * container's bridge. */
static bool leads_out(const struct inet_diag_msg *socket)
{
    const uint32_t *own = socket->id.idiag_src, *other = socket->id.idiag_dst;
    bool is_mapped = socket->idiag_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(own);
    if (memcmp(own, other, sizeof socket->id.idiag_src) == 0)
        return false;
    if (socket->idiag_family == AF_INET || is_mapped)
        return own[is_mapped ? 3 : 0] == htonl(GUEST_ADDRESS);
    return own[0] != 0;
}

static void go_through(uint8_t family, bool resets)
{
    static uint32_t answer[4096];
    AUTO_CLOSE int lister = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    AUTO_CLOSE int resetter = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    struct inet_diag_req_v2 request = {
        .sdiag_family = family, .sdiag_protocol = IPPROTO_TCP, .idiag_states = OPEN_STATES};
    ask(lister, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, request);
    for (ssize_t left; (left = recv(lister, answer, sizeof answer, MSG_DONTWAIT)) > 0;) {
        for (struct nlmsghdr *each = (struct nlmsghdr *)answer; NLMSG_OK(each, left);
             each = NLMSG_NEXT(each, left)) {
            const struct inet_diag_msg *socket = NLMSG_DATA(each);
            if (each->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return;
            request.id = socket->id;
            if (resets && leads_out(socket))
                ask(resetter, SOCK_DESTROY, 0, request);
        }
    }
}

void connections_prepare(void)
{
    go_through(AF_INET, false);
}

void connections_reset(void)
{
    go_through(AF_INET, true);
    go_through(AF_INET6, true);
}
