/* The back end's side of the protocol. VMMs differ in the order of their messages, so none is
 * enforced: a ring runs whenever all that it needs is there. */
#include "gate/link/vhost_user.h"

#include <errno.h>
#include <fcntl.h>

#include "base/bytes.h"
#include "base/io.h"
#include "gate/link/virtio_net.h"

enum request {
    GET_FEATURES = 1,
    SET_FEATURES = 2,
    SET_OWNER = 3,
    RESET_OWNER = 4,
    SET_MEM_TABLE = 5,
    SET_LOG_BASE = 6,
    SET_LOG_FD = 7,
    SET_VRING_NUM = 8,
    SET_VRING_ADDR = 9,
    SET_VRING_BASE = 10,
    GET_VRING_BASE = 11,
    SET_VRING_KICK = 12,
    SET_VRING_CALL = 13,
    SET_VRING_ERR = 14,
    GET_PROTOCOL_FEATURES = 15,
    SET_PROTOCOL_FEATURES = 16,
    SET_VRING_ENABLE = 18,
    SEND_RARP = 19,
    NET_SET_MTU = 20,
};

enum {
    HEADER_SIZE = 12,
    PAYLOAD_MAX = 8 + REGIONS_MAX * 32,
    VERSION = 1,
    VERSION_MASK = 3,
    IS_REPLY = 4,
    NEEDS_REPLY = 8,
    RING_INDEX_MASK = 0xff,
    RING_WITHOUT_FD = 0x100,
    /* LOG_SHMFD, RARP, REPLY_ACK and MTU */
    PROTOCOL_FEATURES = 1 << 1 | 1 << 2 | 1 << 3 | 1 << 4,
};

struct vhost_user {
    struct virtio_net net;
    struct watch socket;
    uint8_t message[HEADER_SIZE + PAYLOAD_MAX];
    size_t received;
    struct passed_fds fds;
    uint32_t own_mtu; /* the gate's, which a VMM may lower while it is attached */
};

struct exchange {
    uint32_t request;
    struct reader payload;
    bool has_reply;
    uint64_t reply, log_offset;
    enum counter fault;
};

static bool reply_with(struct exchange *exchange, uint64_t value)
{
    exchange->has_reply = true;
    exchange->reply = value;
    return true;
}

static bool set_features(struct virtio_net *net, uint64_t features)
{
    /* VMMs pass on bits that they handle themselves, such as the control queue's. */
    net->link.features = features & virtio_net_features(&net->link.gate->config);
    virtio_net_reconfigure(net);
    return true;
}

static bool set_memory_table(struct vhost_user *vhost, struct exchange *exchange)
{
    struct reader *in = &exchange->payload;
    struct region regions[REGIONS_MAX] = {0};
    uint32_t count = take_le32(in);
    take(in, 4);
    exchange->fault = MEM_TABLE;
    if (count > REGIONS_MAX || count != vhost->fds.count)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        regions[i].guest_address = take_le64(in);
        regions[i].size = take_le64(in);
        regions[i].vmm_address = take_le64(in);
        regions[i].file_offset = take_le64(in);
    }
    virtio_net_reconfigure(&vhost->net);
    return !in->failed && memory_set_table(&vhost->net.memory, regions, vhost->fds.fds, count);
}

static bool set_log(struct vhost_user *vhost, struct exchange *exchange)
{
    uint64_t size = take_le64(&exchange->payload), offset = take_le64(&exchange->payload);
    /* The specification lists no reply. QEMU waits for any, and rust-vmm for these 16 bytes. */
    exchange->log_offset = offset;
    return vhost->fds.count == 1 &&
           memory_set_log(&vhost->net.memory, vhost->fds.fds[0], size, offset) &&
           reply_with(exchange, size);
}

static bool set_ring_fd(struct vhost_user *vhost, struct exchange *exchange)
{
    uint64_t word = take_le64(&exchange->payload);
    bool has_fd = !(word & RING_WITHOUT_FD);
    if ((word & RING_INDEX_MASK) >= RING_COUNT || vhost->fds.count != has_fd ||
        (has_fd && fcntl(vhost->fds.fds[0], F_SETFL, O_NONBLOCK) < 0))
        return false;
    struct ring *ring = &vhost->net.rings[word & RING_INDEX_MASK];
    int fd = has_fd ? vhost->fds.fds[--vhost->fds.count] : -1;
    if (exchange->request == SET_VRING_KICK)
        return virtio_net_start_ring(&vhost->net, ring, fd);
    int *place = exchange->request == SET_VRING_CALL ? &ring->call_fd : &ring->error_fd;
    close_fd(place);
    *place = fd;
    return true;
}

static bool set_ring_state(struct virtio_net *net, struct exchange *exchange)
{
    struct reader *in = &exchange->payload;
    uint32_t index = take_le32(in), value = take_le32(in);
    if (index >= RING_COUNT)
        return false;
    struct ring *ring = &net->rings[index];
    switch (exchange->request) {
    case SET_VRING_NUM:
        ring->queue.size = value;
        ring->needs_resume = true;
        break;
    case SET_VRING_ADDR:
        ring->queue.table_address = take_le64(in);
        ring->queue.used_address = take_le64(in);
        ring->queue.available_address = take_le64(in);
        ring->queue.used_log_address = take_le64(in);
        break;
    case SET_VRING_BASE:
        /* Only echoed if the ring never runs: Cloud Hypervisor's value skips posted buffers. */
        ring->queue.next = ring->queue.published = (uint16_t)value;
        ring->needs_resume = true;
        break;
    case SET_VRING_ENABLE:
        ring->enabled = value != 0;
        break;
    default:
        virtio_net_stop_ring(net, ring);
        reply_with(exchange, (uint64_t)ring->queue.next << 32 | index);
    }
    virtio_net_reconfigure(net);
    return true;
}

/* The guest must be sent no larger frame, and must be able to send one as large. Sockets take any.
 */
static bool set_mtu(struct vhost_user *vhost, uint64_t mtu)
{
    struct gate *gate = vhost->net.link.gate;
    if (mtu < MTU_MIN || mtu > (gate->config.has_tap ? vhost->own_mtu : MTU_MAX)) {
        gate_count(gate, LINK_MTU);
        return false;
    }
    gate->config.mtu = (uint32_t)MIN(mtu, vhost->own_mtu);
    return true;
}

static bool obey(struct vhost_user *vhost, struct exchange *exchange)
{
    struct virtio_net *net = &vhost->net;
    switch (exchange->request) {
    case GET_FEATURES:
        return reply_with(exchange, virtio_net_features(&net->link.gate->config));
    case SET_FEATURES:
        return set_features(net, take_le64(&exchange->payload));
    case GET_PROTOCOL_FEATURES:
        return reply_with(exchange, PROTOCOL_FEATURES);
    case SET_PROTOCOL_FEATURES:
        return (take_le64(&exchange->payload) & ~(uint64_t)PROTOCOL_FEATURES) == 0;
    case SET_MEM_TABLE:
        return set_memory_table(vhost, exchange);
    case SET_LOG_BASE:
        return set_log(vhost, exchange);
    case SET_VRING_KICK:
    case SET_VRING_CALL:
    case SET_VRING_ERR:
        return set_ring_fd(vhost, exchange);
    case SET_VRING_NUM:
    case SET_VRING_ADDR:
    case SET_VRING_BASE:
    case SET_VRING_ENABLE:
    case GET_VRING_BASE:
        return set_ring_state(net, exchange);
    case SEND_RARP:
        take_copy(&exchange->payload, net->announced_mac, MAC_SIZE);
        net->must_announce = net->link.gate->config.has_tap;
        return true;
    case NET_SET_MTU:
        exchange->reply = !set_mtu(vhost, take_le64(&exchange->payload));
        return true;
    case SET_OWNER:
    case RESET_OWNER:
    case SET_LOG_FD:
        return true;
    default:
        return false;
    }
}

static bool send_reply(struct vhost_user *vhost, const struct exchange *exchange)
{
    uint8_t bytes[HEADER_SIZE + 16];
    bool describes_log = exchange->request == SET_LOG_BASE;
    struct writer out = writer_of(bytes, sizeof bytes);
    put_le32(&out, exchange->request);
    put_le32(&out, VERSION | IS_REPLY);
    put_le32(&out, describes_log ? 16 : 8);
    put_le64(&out, exchange->reply);
    if (describes_log)
        put_le64(&out, exchange->log_offset);
    return write_all(vhost->socket.fd, bytes, out.used);
}

static bool end_link(struct vhost_user *vhost, enum counter why)
{
    gate_count(vhost->net.link.gate, why);
    gate_end_link(vhost->net.link.gate);
    return false;
}

static bool handle_message(struct vhost_user *vhost)
{
    struct exchange exchange = {.payload = reader_of(vhost->message, vhost->received),
                                .fault = LINK_MESSAGE};
    exchange.request = take_le32(&exchange.payload);
    uint32_t flags = take_le32(&exchange.payload);
    take(&exchange.payload, 4);
    bool obeyed =
        (flags & VERSION_MASK) == VERSION && obey(vhost, &exchange) && !exchange.payload.failed;
    passed_fds_close(&vhost->fds);
    vhost->received = 0;
    if (!obeyed)
        return end_link(vhost, exchange.fault);
    if ((exchange.has_reply || flags & NEEDS_REPLY) && !send_reply(vhost, &exchange)) {
        gate_end_link(vhost->net.link.gate);
        return false;
    }
    return true;
}

/* Of the message being read, as far as we can know yet. */
static uint64_t message_size(const struct vhost_user *vhost)
{
    struct reader in = reader_of(vhost->message, vhost->received);
    take(&in, 8);
    return HEADER_SIZE + (uint64_t)take_le32(&in);
}

/* Never reads past a message's end, so that descriptors stay with the message that they came in. */
static bool read_more(struct vhost_user *vhost)
{
    ssize_t count = receive_with_fds(vhost->socket.fd, vhost->message + vhost->received,
                                     message_size(vhost) - vhost->received, &vhost->fds);
    if (count < 0 && errno == EMSGSIZE)
        return end_link(vhost, MEM_TABLE);
    if (count == 0 || (count < 0 && errno != EAGAIN))
        gate_end_link(vhost->net.link.gate);
    if (count <= 0)
        return false;
    vhost->received += (size_t)count;
    if (message_size(vhost) > sizeof vhost->message)
        return end_link(vhost, LINK_MESSAGE);
    return vhost->received < message_size(vhost) || handle_message(vhost);
}

static void socket_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    struct vhost_user *vhost = CONTAINER_OF(watch, struct vhost_user, socket);
    /* One message a turn, so that the rings are served between any two. */
    while (read_more(vhost) && vhost->received > 0)
        continue;
}

static void attach(struct link *link, int fd)
{
    struct vhost_user *vhost = CONTAINER_OF(link, struct vhost_user, net.link);
    vhost->socket = (struct watch){.fd = fd, .ready = socket_ready};
    watch_set(&link->gate->loop, &vhost->socket, EPOLLIN);
}

static void detach(struct link *link)
{
    struct vhost_user *vhost = CONTAINER_OF(link, struct vhost_user, net.link);
    virtio_net_reset(&vhost->net);
    link->gate->config.mtu = vhost->own_mtu;
    passed_fds_close(&vhost->fds);
    vhost->received = 0;
    watch_close(&link->gate->loop, &vhost->socket);
}

struct link *vhost_user_new(struct gate *gate)
{
    struct vhost_user *vhost = allocate(1, sizeof *vhost);
    virtio_net_init(&vhost->net, gate);
    vhost->own_mtu = gate->config.mtu;
    vhost->net.link.attach = attach;
    vhost->net.link.detach = detach;
    return &vhost->net.link;
}
