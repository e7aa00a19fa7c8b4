#include "driver.h"

#include <err.h>
#include <linux/virtio_config.h>
#include <linux/virtio_net.h>
#include <linux/virtio_ring.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"

enum {
    RING_SIZE = 256,
    SLOT_SIZE = 65 * KIB,
    RING_SPACE = 64 * KIB + RING_SIZE * SLOT_SIZE,
    MEMORY_SIZE = 2 * RING_SPACE,
    PROTOCOL_FEATURES = 30,
};

enum request {
    GET_FEATURES = 1,
    SET_FEATURES = 2,
    SET_OWNER = 3,
    SET_MEM_TABLE = 5,
    SET_VRING_NUM = 8,
    SET_VRING_ADDR = 9,
    SET_VRING_BASE = 10,
    SET_VRING_KICK = 12,
    SET_VRING_CALL = 13,
    SET_VRING_ENABLE = 18,
};

struct ring {
    struct vring vring;
    uint8_t *slots;
    uint16_t offered, published, seen;
    int kick, call;
};

static struct ring incoming, outgoing;
static uint8_t *memory;
static uint64_t features;
static int back_end;

#define BIT(number) (UINT64_C(1) << (number))
#define TELL(request, fd, ...) \
    tell(request, fd, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static void tell(enum request request, int fd, const uint64_t *words, size_t size)
{
    uint8_t message[64];
    struct writer out = writer_of(message, sizeof message);
    put_le32(&out, request);
    put_le32(&out, 1);
    put_le32(&out, size);
    put_bytes(&out, words, size);
    if (!send_with_fd(back_end, message, out.used, fd))
        err(1, "vhost-user");
}

static uint64_t ask_for_features(void)
{
    uint8_t reply[20];
    tell(GET_FEATURES, -1, NULL, 0);
    if (read_fully(back_end, reply, sizeof reply) != sizeof reply)
        errx(1, "the back end hung up");
    struct reader in = reader_of(reply + 12, 8);
    return take_le64(&in);
}

static void start_ring(struct ring *ring, uint64_t index)
{
    vring_init(&ring->vring, RING_SIZE, memory + index * RING_SPACE, 4096);
    ring->slots = memory + index * RING_SPACE + 64 * KIB;
    ring->kick = eventfd(0, EFD_NONBLOCK);
    ring->call = eventfd(0, EFD_NONBLOCK);
    ring->vring.avail->flags = VRING_AVAIL_F_NO_INTERRUPT;
    for (size_t i = 0; i < RING_SIZE; i++) {
        ring->vring.desc[i] =
            (struct vring_desc){(uint64_t)(ring->slots - memory) + i * SLOT_SIZE, SLOT_SIZE,
                                ring == &incoming ? VRING_DESC_F_WRITE : 0, 0};
        ring->vring.avail->ring[i] = (uint16_t)i; /* both back ends use buffers in order */
    }
    TELL(SET_VRING_NUM, -1, index | (uint64_t)RING_SIZE << 32);
    TELL(SET_VRING_BASE, -1, index);
    TELL(SET_VRING_ADDR, -1, index, (uintptr_t)ring->vring.desc, (uintptr_t)ring->vring.used,
         (uintptr_t)ring->vring.avail, 0);
    TELL(SET_VRING_CALL, ring->call, index);
    TELL(SET_VRING_KICK, ring->kick, index);
    TELL(SET_VRING_ENABLE, -1, index | BIT(32));
}

struct offloads driver_open(const char *socket_path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_CLOSE int file = memfd_create("guest", 0);
    back_end = socket(AF_UNIX, SOCK_STREAM, 0);
    if (!text_format(address.sun_path, sizeof address.sun_path, "%s", socket_path) ||
        connect(back_end, (struct sockaddr *)&address, sizeof address) < 0 ||
        ftruncate(file, MEMORY_SIZE) < 0)
        err(1, "%s", socket_path);
    memory = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    features = ask_for_features() &
               (BIT(VIRTIO_F_VERSION_1) | BIT(PROTOCOL_FEATURES) | BIT(VIRTIO_RING_F_EVENT_IDX) |
                BIT(VIRTIO_NET_F_MRG_RXBUF) | BIT(VIRTIO_NET_F_CSUM) | BIT(VIRTIO_NET_F_HOST_TSO4) |
                BIT(VIRTIO_NET_F_GUEST_CSUM) | BIT(VIRTIO_NET_F_GUEST_TSO4));
    tell(SET_OWNER, -1, NULL, 0);
    TELL(SET_FEATURES, -1, features);
    TELL(SET_MEM_TABLE, file, 1, 0, MEMORY_SIZE, (uintptr_t)memory, 0);
    start_ring(&incoming, 0);
    start_ring(&outgoing, 1);
    ask_for_features(); /* whose answer comes after all that has been obeyed */
    incoming.offered = RING_SIZE;
    return (struct offloads){features & BIT(VIRTIO_NET_F_CSUM),
                             features & BIT(VIRTIO_NET_F_HOST_TSO4)};
}

static void publish(struct ring *ring)
{
    uint16_t before = ring->published;
    if (before == ring->offered)
        return;
    __atomic_store_n(&ring->vring.avail->idx, ring->published = ring->offered, __ATOMIC_SEQ_CST);
    if (features & BIT(VIRTIO_RING_F_EVENT_IDX)
            ? vring_need_event(vring_avail_event(&ring->vring), ring->offered, before)
            : !(ring->vring.used->flags & VRING_USED_F_NO_NOTIFY))
        eventfd_write(ring->kick, 1);
}

void driver_flush(void)
{
    publish(&incoming);
    publish(&outgoing);
}

static uint16_t used_index(const struct ring *ring)
{
    return __atomic_load_n(&ring->vring.used->idx, __ATOMIC_SEQ_CST);
}

static bool wait_for_use(struct ring *ring, int milliseconds)
{
    struct pollfd call = {.fd = ring->call, .events = POLLIN};
    driver_flush();
    vring_used_event(&ring->vring) = ring->seen;
    __atomic_store_n(&ring->vring.avail->flags, 0, __ATOMIC_SEQ_CST);
    while (used_index(ring) == ring->seen && poll(&call, 1, milliseconds) == 1)
        eventfd_read(ring->call, &(eventfd_t){0});
    ring->vring.avail->flags = VRING_AVAIL_F_NO_INTERRUPT;
    return used_index(ring) != ring->seen;
}

bool driver_wait(int milliseconds)
{
    return wait_for_use(&incoming, milliseconds);
}

uint8_t *driver_next_record(void)
{
    while ((uint16_t)(outgoing.offered - (outgoing.seen = used_index(&outgoing))) == RING_SIZE)
        if (!wait_for_use(&outgoing, 10 * 1000))
            errx(1, "the back end takes no more frames");
    return outgoing.slots + (size_t)(outgoing.offered % RING_SIZE) * SLOT_SIZE;
}

void driver_send(size_t length)
{
    outgoing.vring.desc[outgoing.offered++ % RING_SIZE].len = (uint32_t)length;
}

const uint8_t *driver_receive(void)
{
    incoming.offered = (uint16_t)(incoming.seen + RING_SIZE);
    if (used_index(&incoming) == incoming.seen)
        return NULL;
    uint32_t slot = incoming.vring.used->ring[incoming.seen++ % RING_SIZE].id;
    return incoming.slots + (size_t)slot * SLOT_SIZE;
}
