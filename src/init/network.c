#include "init/network.h"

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

bool network_configure(struct error *error)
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
    return (ioctl(fd, SIOCSIFFLAGS, &loopback) == 0 && ioctl(fd, SIOCSIFADDR, &address) == 0 &&
            ioctl(fd, SIOCSIFNETMASK, &netmask) == 0 && ioctl(fd, SIOCSIFFLAGS, &up) == 0 &&
            ioctl(fd, SIOCADDRT, &route) == 0) ||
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
