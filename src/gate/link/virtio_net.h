/* A virtio-net device: records out of and into one pair of virtqueues. */
#pragma once

#include "frame/headers.h"
#include "gate/gate.h"
#include "gate/link/virtqueue.h"

enum {
    RING_TO_GUEST,
    RING_FROM_GUEST,
    RING_COUNT
};

enum {
    FEATURE_MTU = 3,
    FEATURE_MERGEABLE = 15,
    FEATURE_GUEST_ANNOUNCE = 21,
    FEATURE_LOG_ALL = 26,
    FEATURE_INDIRECT = 28,
    FEATURE_EVENT_INDEX = 29,
    FEATURE_PROTOCOL_FEATURES = 30,
    FEATURE_VERSION_1 = 32,
    FEATURE_IN_ORDER = 35,
};

struct ring {
    struct virtqueue queue;
    struct watch kick;
    int call_fd, error_fd;
    bool started, enabled;
    bool needs_resume; /* its position is to be read from guest memory before the first use */
};

/* Enough for the largest frame in buffers of 256 bytes. */
enum {
    MERGED_BUFFERS_MAX = 260
};

struct merged_buffer {
    uint16_t head;
    uint32_t filled;
};

struct virtio_net {
    struct link link;
    struct guest_memory memory;
    struct ring rings[RING_COUNT];
    struct buffers buffers;
    struct merged_buffer merged[MERGED_BUFFERS_MAX]; /* of one record for the guest */
    uint16_t merged_count;
    struct timer poll; /* runs while a ring has no descriptor for kicks */
    uint8_t announced_mac[MAC_SIZE];
    bool must_announce;
};

void virtio_net_init(struct virtio_net *net, struct gate *gate);
uint64_t virtio_net_features(const struct gate_config *config);
/* Applies a change of features, memory or addresses to the rings that run. */
void virtio_net_reconfigure(struct virtio_net *net);
/* Owns `kick_fd`; with -1 the ring is polled. Starting clears an earlier fault. */
MUST_CHECK bool virtio_net_start_ring(struct virtio_net *net, struct ring *ring, int kick_fd);
void virtio_net_stop_ring(struct virtio_net *net, struct ring *ring);
void virtio_net_reset(struct virtio_net *net);
