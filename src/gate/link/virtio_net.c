#include "gate/link/virtio_net.h"

#include <string.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/io.h"

enum {
    POLL_MS = 1,
    ETHER_REVERSE_ARP = 0x8035
};

static struct virtio_net *net_of(struct link *link)
{
    return CONTAINER_OF(link, struct virtio_net, link);
}

uint64_t virtio_net_features(const struct gate_config *config)
{
    /* QEMU refuses a back end that comes back with fewer, so none may ever be taken out. */
    const uint64_t always = BH_FEATURES_DEFAULT | FEATURE(FEATURE_MTU) |
                            FEATURE(FEATURE_MERGEABLE) | FEATURE(FEATURE_GUEST_ANNOUNCE) |
                            FEATURE(FEATURE_LOG_ALL) | FEATURE(FEATURE_INDIRECT) |
                            FEATURE(FEATURE_EVENT_INDEX) | FEATURE(FEATURE_PROTOCOL_FEATURES) |
                            FEATURE(FEATURE_VERSION_1) | FEATURE(FEATURE_IN_ORDER);
    const uint64_t receive_offloads =
        FEATURE(FEATURE_GUEST_CSUM) | FEATURE(FEATURE_GUEST_TSO4) | FEATURE(FEATURE_GUEST_TSO6);
    return always | (config->no_receive_offloads ? 0 : receive_offloads);
}

/* The descriptor does not block, and a full one has a notification waiting already. */
static void signal_fd(int fd)
{
    const uint64_t one = 1;
    ssize_t written = fd >= 0 ? write(fd, &one, sizeof one) : 0;
    (void)written;
}

static void publish(struct ring *ring)
{
    if (queue_publish(&ring->queue))
        signal_fd(ring->call_fd);
}

/* Always false, for the caller to return. */
static bool report_if_broken(struct virtio_net *net, struct ring *ring)
{
    if (ring->queue.broken && !net->memory.shrank) {
        gate_count(net->link.gate, ring->queue.fault);
        signal_fd(ring->error_fd);
    }
    return false;
}

/* A disabled ring is left untouched, since that is all that Cloud Hypervisor does to pause. */
static bool ring_runs(struct virtio_net *net, struct ring *ring)
{
    bool enabled = ring->enabled || !(net->link.features & FEATURE(FEATURE_PROTOCOL_FEATURES));
    if (!ring->started || !enabled || ring->queue.broken || net->memory.shrank ||
        net->memory.count == 0 || !(net->link.features & FEATURE(FEATURE_VERSION_1)))
        return false;
    if (!ring->queue.used && !queue_locate(&ring->queue))
        return report_if_broken(net, ring);
    if (ring->needs_resume && queue_resume(&ring->queue))
        signal_fd(ring->call_fd);
    ring->needs_resume = false;
    return true;
}

static bool gather(struct virtio_net *net, struct ring *ring, uint16_t ahead, uint16_t *head)
{
    uint32_t before = net->buffers.descriptor_count;
    if (!queue_has(&ring->queue, ahead) || !queue_gather(&ring->queue, ahead, &net->buffers, head))
        return report_if_broken(net, ring);
    net->link.gate->budget -=
        (int64_t)(net->buffers.descriptor_count - before) * COST_OF_DESCRIPTOR;
    return true;
}

/* A reverse ARP request in the guest's name, from which switches learn that it has moved here. */
static size_t announce(struct virtio_net *net, uint8_t record[BH_RECORD_MAX])
{
    struct writer out = writer_of(record, BH_RECORD_MAX);
    put_zeros(&out, BH_HEADER_SIZE);
    memset(put_space(&out, MAC_SIZE), 0xff, MAC_SIZE);
    put_bytes(&out, net->announced_mac, MAC_SIZE);
    put_be16(&out, ETHER_REVERSE_ARP);
    put_bytes(&out, (uint8_t[]){0, 1, 8, 0, MAC_SIZE, 4, 0, 3}, 8);
    for (int side = 0; side < 2; side++) {
        put_bytes(&out, net->announced_mac, MAC_SIZE);
        put_be32(&out, 0);
    }
    net->must_announce = false;
    return out.used;
}

static bool receive(struct link *link, uint8_t record[BH_RECORD_MAX], size_t *length)
{
    struct virtio_net *net = net_of(link);
    struct ring *ring = &net->rings[RING_FROM_GUEST];
    uint16_t head;
    if (net->must_announce) {
        *length = announce(net, record);
        return true;
    }
    buffers_clear(&net->buffers);
    if (!ring_runs(net, ring) || !gather(net, ring, 0, &head))
        return false;
    size_t copied = 0;
    for (uint32_t i = 0; i < net->buffers.span_count; i++) {
        size_t step = MIN(net->buffers.spans[i].length, BH_RECORD_MAX - copied);
        memcpy(record + copied, net->buffers.spans[i].bytes, step);
        copied += step;
    }
    queue_use(&ring->queue, head, 0);
    *length = net->buffers.length;
    return !net->memory.shrank;
}

/* Writes at `offset` into the gathered buffers, which are known to be large enough. With no
 * `bytes` they are there already. */
static void scatter(struct virtio_net *net, size_t offset, const uint8_t *bytes, size_t length)
{
    size_t done = 0;
    for (const struct span *span = net->buffers.spans; done < length; span++) {
        size_t skipped = MIN(offset, span->length);
        size_t step = MIN(span->length - skipped, length - done);
        if (bytes)
            memcpy(span->bytes + skipped, bytes + done, step);
        memory_mark_written(&net->memory, span->guest_address + skipped, step);
        offset -= skipped;
        done += step;
    }
}

enum room {
    ROOM_FOUND,
    ROOM_NOT_YET,
    ROOM_NEVER
};

/* Gathers the buffers for one record, from the entry `ahead` of the next on. */
static enum room find_room(struct virtio_net *net, uint16_t ahead, size_t length)
{
    struct ring *ring = &net->rings[RING_TO_GUEST];
    bool mergeable = net->link.features & FEATURE(FEATURE_MERGEABLE);
    uint32_t most = mergeable ? MIN(ring->queue.size, MERGED_BUFFERS_MAX) : 1;
    if (!ring_runs(net, ring))
        return ROOM_NOT_YET;
    buffers_clear(&net->buffers);
    for (net->merged_count = 0; net->buffers.length < length; net->merged_count++) {
        uint64_t before = net->buffers.length;
        if (net->merged_count == most)
            return ROOM_NEVER;
        struct merged_buffer *buffer = &net->merged[net->merged_count];
        if (!gather(net, ring, (uint16_t)(ahead + net->merged_count), &buffer->head))
            return ROOM_NOT_YET;
        buffer->filled = (uint32_t)(MIN(net->buffers.length, length) - before);
    }
    return ROOM_FOUND;
}

static enum delivery send_with_payload(struct virtio_net *net, const uint8_t *record, size_t length,
                                       size_t lent)
{
    enum room room = find_room(net, 0, length + lent);
    if (room == ROOM_NEVER)
        gate_count(net->link.gate, VQ_RX_SPACE);
    if (room != ROOM_FOUND)
        return room == ROOM_NEVER ? DELIVERED : DELIVER_LATER;
    uint8_t header[BH_HEADER_SIZE];
    memcpy(header, record, sizeof header);
    store_le16(header + VNET_NUM_BUFFERS, net->merged_count);
    scatter(net, 0, header, sizeof header);
    scatter(net, sizeof header, record + sizeof header, length - sizeof header);
    if (net->memory.logging)
        scatter(net, length, NULL, lent);
    for (uint16_t i = 0; i < net->merged_count; i++)
        queue_use(&net->rings[RING_TO_GUEST].queue, net->merged[i].head, net->merged[i].filled);
    return DELIVERED;
}

static enum delivery send_record(struct link *link, const uint8_t *record, size_t length)
{
    return send_with_payload(net_of(link), record, length, 0);
}

/* The buffers are found and checked again. A guest that has changed them loses its own frame. */
static void send_lent(struct link *link, const uint8_t *headers, size_t size, size_t payload)
{
    send_with_payload(net_of(link), headers, size, payload);
}

static void add_parts(const struct buffers *buffers, struct loan *loan, size_t length)
{
    size_t offset = loan->header_size;
    loan->length += length;
    for (const struct span *span = buffers->spans; length > 0; span++) {
        size_t skipped = MIN(offset, span->length), step = MIN(span->length - skipped, length);
        loan->parts[loan->part_count++] = (struct iovec){span->bytes + skipped, step};
        offset -= skipped;
        length -= step;
    }
}

static void lend(struct link *link, struct loan *loan)
{
    struct virtio_net *net = net_of(link);
    size_t wanted = loan->length, parts_max = loan->part_count;
    loan->length = loan->part_count = 0;
    for (uint16_t ahead = 0; loan->length < wanted; ahead += net->merged_count) {
        size_t payload = MIN(wanted - loan->length, loan->frame_payload);
        if (find_room(net, ahead, loan->header_size + payload) != ROOM_FOUND ||
            net->buffers.span_count > parts_max - loan->part_count)
            return;
        add_parts(&net->buffers, loan, payload);
    }
}

static void flush(struct link *link)
{
    struct virtio_net *net = net_of(link);
    for (size_t i = 0; i < RING_COUNT; i++)
        if (net->rings[i].queue.next != net->rings[i].queue.published && net->rings[i].queue.used)
            publish(&net->rings[i]);
    if (net->memory.shrank) {
        gate_count(link->gate, MEM_SHRINK);
        gate_end_link(link->gate);
    }
}

void virtio_net_reconfigure(struct virtio_net *net)
{
    net->memory.logging = net->link.features & FEATURE(FEATURE_LOG_ALL);
    for (size_t i = 0; i < RING_COUNT; i++) {
        struct virtqueue *queue = &net->rings[i].queue;
        queue->has_event_index = net->link.features & FEATURE(FEATURE_EVENT_INDEX);
        queue->has_indirect = net->link.features & FEATURE(FEATURE_INDIRECT);
        queue->used = NULL;
    }
}

/* Every turn looks at the rings, so a kick has only to wake the loop. Being edge-triggered, its
 * eventfd need not even be read. */
static void kicked(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
}

static void poll_again(struct timer *timer)
{
    struct virtio_net *net = CONTAINER_OF(timer, struct virtio_net, poll);
    for (size_t i = 0; i < RING_COUNT; i++)
        if (net->rings[i].started && net->rings[i].kick.fd < 0)
            timer_start(&net->link.gate->loop, timer, POLL_MS);
}

bool virtio_net_start_ring(struct virtio_net *net, struct ring *ring, int kick_fd)
{
    virtio_net_stop_ring(net, ring);
    ring->kick.fd = kick_fd;
    ring->started = ring->needs_resume = true;
    ring->queue.broken = false;
    if (net->link.features && !(net->link.features & FEATURE(FEATURE_VERSION_1)))
        gate_count(net->link.gate, LINK_LEGACY);
    poll_again(&net->poll);
    return kick_fd < 0 || watch_try(&net->link.gate->loop, &ring->kick, EPOLLIN | EPOLLET);
}

void virtio_net_stop_ring(struct virtio_net *net, struct ring *ring)
{
    if (ring->queue.used)
        publish(ring);
    ring->queue.used = NULL;
    ring->started = false;
    watch_close(&net->link.gate->loop, &ring->kick);
}

static void clear_rings(struct virtio_net *net)
{
    for (size_t i = 0; i < RING_COUNT; i++)
        net->rings[i] = (struct ring){
            .queue = {.memory = &net->memory, .device_writes = i == RING_TO_GUEST},
            .kick = {.fd = -1, .ready = kicked},
            .call_fd = -1,
            .error_fd = -1,
        };
}

void virtio_net_reset(struct virtio_net *net)
{
    for (size_t i = 0; i < RING_COUNT; i++) {
        virtio_net_stop_ring(net, &net->rings[i]);
        close_fd(&net->rings[i].call_fd);
        close_fd(&net->rings[i].error_fd);
    }
    clear_rings(net);
    memory_release(&net->memory);
    net->link.features = 0;
    net->must_announce = false;
}

void virtio_net_init(struct virtio_net *net, struct gate *gate)
{
    net->link = (struct link){.gate = gate,
                              .receive = receive,
                              .send = send_record,
                              .lend = lend,
                              .send_lent = send_lent,
                              .flush = flush};
    clear_rings(net);
    net->poll.fire = poll_again;
    memory_guard(&net->memory);
}
