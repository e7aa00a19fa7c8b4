/* Preloaded into a clone's QEMU, for two things that QEMU cannot be asked for.
 *
 * It maps the snapshot's memory privately from a descriptor that can only read. QEMU 7.2 would open
 * that file for writing, and any QEMU would put a private mapping whole into its saved state.
 *
 * And it answers for the socket that stands in for a tap, since the gate cannot see private memory.
 *
 * No promise rests on it: it runs inside the jail, with nothing that QEMU does not have. */
#include "qemu_shim/shim.h"

#include <errno.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    KNOWN_OFFLOADS =
        TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6 | TUN_F_TSO_ECN | TUN_F_UFO | 0x60 /* USO */
};

/* The guest's memory is QEMU's only shared mapping of that size. */
void *mmap64(void *address, size_t length, int protection, int flags, int fd, off64_t offset)
{
    const char *number = flags & MAP_SHARED ? getenv(SHIM_MEMORY_VARIABLE) : NULL;
    int snapshot = number ? (int)strtol(number, NULL, 10) : -1;
    if (number && lseek(snapshot, 0, SEEK_END) == (off_t)length) {
        flags = (flags & MAP_FIXED) | MAP_PRIVATE | MAP_NORESERVE;
        fd = snapshot;
    }
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    switch ((unsigned)request) {
    case TUNGETIFF:
        *(struct ifreq *)argument = (struct ifreq){.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
        return 0;
    case TUNGETVNETHDRSZ:
        *(int *)argument = SHIM_HEADER_SIZE;
        return 0;
    case TUNSETOFFLOAD:
        errno = EINVAL;
        return (unsigned)(unsigned long)argument & ~(unsigned)KNOWN_OFFLOADS ? -1 : 0;
    case TUNSETVNETHDRSZ:
    case TUNSETSNDBUF:
    case TUNSETVNETLE:
        return 0;
    default:
        return (int)syscall(SYS_ioctl, fd, request, argument);
    }
}
