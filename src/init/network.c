#include "init/network.h"

#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/io.h"
#include "base/text.h"
#include "wire/names.h"

static struct sockaddr socket_address(uint32_t ip4)
{
    union {
        struct sockaddr_in internet;
        struct sockaddr generic;
    } address = {.internet = {.sin_family = AF_INET, .sin_addr = {htonl(ip4)}}};
    return address.generic;
}

static bool configure_ip4(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    struct ifreq up = {.ifr_name = "eth0", .ifr_flags = IFF_UP | IFF_MULTICAST};
    struct ifreq address = {.ifr_name = "eth0", .ifr_addr = socket_address(GUEST_ADDRESS)};
    struct ifreq netmask = {.ifr_name = "eth0", .ifr_netmask = socket_address(GUEST_NETMASK)};
    struct rtentry route = {.rt_dst = socket_address(0),
                            .rt_genmask = socket_address(0),
                            .rt_gateway = socket_address(GATEWAY_ADDRESS),
                            .rt_flags = RTF_UP | RTF_GATEWAY};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return ioctl(fd, SIOCSIFFLAGS, &loopback) == 0 && ioctl(fd, SIOCSIFADDR, &address) == 0 &&
           ioctl(fd, SIOCSIFNETMASK, &netmask) == 0 && ioctl(fd, SIOCSIFFLAGS, &up) == 0 &&
           ioctl(fd, SIOCADDRT, &route) == 0;
}

static bool switch_off(const char *setting)
{
    AUTO_CLOSE int fd = open(setting, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write_all(fd, "0", 1);
}

static bool configure_ip6(void)
{
    int link = (int)if_nametoindex("eth0");
    /* The kernel's struct in6_ifreq, whose header does not go with libc's. */
    struct {
        struct in6_addr address;
        uint32_t prefix_bits;
        int link;
    } address = {{.s6_addr = {GUEST_ADDRESS6}}, 128, link};
    struct in6_rtmsg route = {.rtmsg_gateway.s6_addr = {GATEWAY_ON_LINK6},
                              .rtmsg_flags = RTF_UP | RTF_GATEWAY,
                              .rtmsg_ifindex = link};
    AUTO_CLOSE int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return ioctl(fd, SIOCSIFADDR, &address) == 0 && ioctl(fd, SIOCADDRT, &route) == 0;
}

bool network_configure(struct error *error)
{
    /* Checking for duplicates would keep the addresses from use for a second. These settings are
     * missing from a kernel without IPv6, and from a link too small for it. */
    bool has_ip6 = switch_off("/proc/sys/net/ipv6/conf/eth0/accept_dad") &&
                   switch_off("/proc/sys/net/ipv6/conf/eth0/accept_ra");
    return (configure_ip4() && (!has_ip6 || configure_ip6())) ||
           fail_errno(error, "cannot set up the guest's network");
}

/* A row is: number, local address, remote address, state, sending:receiving queue, and more. */
static uint64_t unsent_in(const char *table)
{
    enum {
        QUEUE_COLUMN = 4
    };
    uint64_t total = 0;
    char row[512];
    FILE *file = fopen(table, "re");
    while (file && fgets(row, sizeof row, file)) {
        char *rest, *column = strtok_r(row, " ", &rest);
        for (int i = 0; column && i < QUEUE_COLUMN; i++)
            column = strtok_r(NULL, " ", &rest);
        total += column ? strtoull(column, NULL, 16) : 0;
    }
    if (file)
        fclose(file);
    return total;
}

uint64_t network_unsent(void)
{
    return unsent_in("/proc/net/tcp") + unsent_in("/proc/net/tcp6");
}
