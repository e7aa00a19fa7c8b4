/* vhost-user messages with descriptors, on a real socket, and guest memory behind them. */
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "fuzz.h"
#include "gate/link/vhost_user.h"
#include "rig.h"

enum {
    MEMORY_SIZE = 16 * KIB
};

static void send_piece(int socket, struct reader piece, const int *fds, size_t fd_count)
{
    union {
        struct cmsghdr aligned;
        char bytes[CMSG_SPACE(16 * sizeof(int))];
    } space = {.aligned = {CMSG_LEN(fd_count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct iovec part = {(void *)piece.at, piece.left};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &space,
                             .msg_controllen = fd_count ? CMSG_SPACE(fd_count * sizeof(int)) : 0};
    memcpy(space.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
    sendmsg(socket, &message, MSG_NOSIGNAL);
}

/* With a right header and small numbers, so that the fuzzer gets as far as running rings. */
static struct reader build_message(struct reader *in, uint8_t *bytes, size_t capacity)
{
    struct writer out = writer_of(bytes, capacity);
    size_t words = take_u8(in) % 24;
    put_le32(&out, take_u8(in) % 24);
    put_le32(&out, take_u8(in) & 8 ? 9 : 1);
    put_le32(&out, words * 4);
    for (size_t i = 0; i < words; i++) {
        uint8_t kind = take_u8(in);
        put_le32(&out, kind < 128 ? kind % 4 : kind < 224 ? 1U << kind % 16 : take_le32(in));
    }
    return reader_of(bytes, out.used);
}

static void step(struct reader *in, int vmm, int memory, int event)
{
    uint8_t choice = take_u8(in), bytes[128];
    int fds[16];
    size_t fd_count = choice & 0x20 ? take_u8(in) % 16 : choice >> 6 & 1;
    for (size_t i = 0; i < fd_count; i++)
        fds[i] = choice & 0x80 ? event : memory;
    if (choice % 8 < 5) {
        send_piece(vmm, build_message(in, bytes, sizeof bytes), fds, fd_count);
    } else if (choice % 8 == 5) {
        send_piece(vmm, take_piece(in), fds, fd_count);
    } else if (choice % 8 == 6) {
        off_t offset = take_le16(in) % MEMORY_SIZE;
        take_copy(in, bytes, 16);
        INVARIANT(pwrite(memory, bytes, 16, offset) == 16);
    } else {
        INVARIANT(ftruncate(memory, take_le16(in) % MEMORY_SIZE) == 0);
    }
    while (read(vmm, bytes, sizeof bytes) > 0)
        continue;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct rig *rig;
    if (!rig) {
        rig = rig_new();
        rig->gate.link = vhost_user_new(&rig->gate);
    }
    struct gate_message heard;
    AUTO_CLOSE int vmm = -1, memory = memfd_create("guest", 0), event = eventfd(0, 0);
    int gates_end;
    INVARIANT(ftruncate(memory, MEMORY_SIZE) == 0 &&
              make_socket_pair(SOCK_STREAM | SOCK_NONBLOCK, &vmm, &gates_end));
    rig->gate.link_attached = true;
    rig->gate.link->attach(rig->gate.link, gates_end);
    for (struct reader in = reader_of(data, size); in.left > 0 && rig->gate.link_attached;) {
        step(&in, vmm, memory, event);
        rig_settle(rig);
    }
    shutdown(vmm, SHUT_WR);
    rig_settle(rig);
    INVARIANT(!rig->gate.link_attached);
    while (rig_hear(rig, &heard))
        continue;
    /* The link's copies of them must all be gone. */
    AUTO_CLOSE int lowest_free = dup(vmm);
    INVARIANT(lowest_free <= MAX(vmm, gates_end));
    return 0;
}
