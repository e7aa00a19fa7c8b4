/* Just enough TCP and UDP to load a back end, with go-back-N for what it does not take. The payload
 * is zeros that are never touched, so a back end without offloads costs the client nothing more. */
#include <err.h>
#include <unistd.h>

#include "bulkhead/frame.h"
#include "driver.h"
#include "frame/checksum.h"
#include "traffic.h"
#include "wire/names.h"

enum {
    TRANSPORT = ETHERNET_SIZE + IP4_SIZE,
    FIRST_PORT = 1024,
    DATAGRAM_PORTS = 30000,
    SCALE = 7,
    WINDOW = 4 * MIB, /* each way */
    RETRY_MS = 5,
    DATAGRAM_TIMEOUT_MS = 50,
    RETRIES_MAX = 2000,
};

struct connection {
    enum service service; /* 0 while the port is free */
    uint32_t unacknowledged, next, queued, expected;
    uint32_t window, segment_size;
    uint32_t duplicates;
    size_t unread;
    uint8_t scale;
    bool open, owes_ack, shut_down, ended;
};

static struct connection connections[UINT16_MAX + 1];
static struct offloads offloads;
static uint32_t server_address, mtu;
static uint16_t datagram_port;
static unsigned datagrams_unread;

static struct writer begin_packet(uint16_t port, enum service service)
{
    struct writer out = writer_of(driver_next_record() + BH_HEADER_SIZE + TRANSPORT, 64);
    memset(out.start, 0, out.capacity);
    put_be16(&out, port);
    put_be16(&out, service);
    return out;
}

static void send_packet(const struct writer *header, uint8_t protocol, uint32_t payload,
                        uint32_t segment_size)
{
    uint32_t length = (uint32_t)header->used + payload;
    uint32_t field = protocol == PROTO_TCP ? TCP_CHECKSUM : UDP_CHECKSUM;
    struct writer out =
        writer_of(header->start - TRANSPORT - BH_HEADER_SIZE, BH_HEADER_SIZE + TRANSPORT);
    put_u8(&out, offloads.checksums ? VNET_NEEDS_CSUM : 0);
    put_u8(&out, payload > segment_size ? GSO_TCP4 : GSO_NONE);
    put_le16(&out, 0);
    put_le16(&out, payload > segment_size ? segment_size : 0);
    put_le32(&out, offloads.checksums ? TRANSPORT | field << 16 : 0);
    put_le16(&out, 0);
    put_bytes(&out, "\x02\x42KHD\x01\x02guest\x08\x00", ETHERNET_SIZE);
    uint8_t *ip = out.start + out.used;
    put_be32(&out, 0x45000000 | (IP4_SIZE + length));
    put_be32(&out, IP4_DONT_FRAGMENT);
    put_bytes(&out, (uint8_t[]){64, protocol, 0, 0}, 4);
    put_be32(&out, GUEST_ADDRESS);
    put_be32(&out, server_address);
    checksum_ip4_header(ip, IP4_SIZE);
    store_be16(header->start + field, sum_pseudo_header(ip, 4, protocol, length));
    if (!offloads.checksums)
        checksum_finish(header->start, (uint32_t)header->used, 0, field, protocol == PROTO_TCP);
    driver_send(out.used + length);
}

static void send_segment(struct connection *connection, uint8_t flags, uint32_t payload)
{
    struct writer out = begin_packet((uint16_t)(connection - connections), connection->service);
    put_be32(&out, connection->next);
    put_be32(&out, connection->expected);
    put_u8(&out, flags == FLAG_SYN ? 0x70 : 0x50);
    put_u8(&out, flags);
    put_be16(&out, WINDOW >> SCALE);
    put_be32(&out, 0);
    if (flags == FLAG_SYN) {
        put_be32(&out, 0x02040000 | (mtu - IP4_SIZE - TCP_SIZE));
        put_be32(&out, 0x01030300 | SCALE);
    }
    send_packet(&out, PROTO_TCP, payload, connection->segment_size);
    connection->next += payload + (flags & (FLAG_SYN | FLAG_FIN) ? 1 : 0);
    connection->owes_ack = false;
}

static void transmit(struct connection *connection)
{
    uint32_t largest =
        offloads.segmentation ? IP_LENGTH_MAX - IP4_SIZE - TCP_SIZE : connection->segment_size;
    while (connection->next != connection->queued) {
        uint32_t left = connection->queued - connection->next - connection->shut_down;
        uint32_t in_flight = connection->next - connection->unacknowledged;
        uint32_t room = connection->window - MIN(connection->window, in_flight);
        uint32_t length = MIN(MIN(left, room), largest);
        if (!connection->open)
            send_segment(connection, FLAG_SYN, 0);
        else if (left == 0)
            send_segment(connection, FLAG_ACK | FLAG_FIN, 0);
        else if (length == MIN(largest, left) || (length > 0 && in_flight == 0))
            send_segment(connection, FLAG_ACK | FLAG_PSH, length);
        else
            break;
    }
    if (connection->owes_ack)
        send_segment(connection, FLAG_ACK, 0);
}

static void take_greeting(struct connection *connection, struct reader options)
{
    for (uint8_t kind; (kind = take_u8(&options)) != 0;) {
        uint64_t value = kind == 1 ? 0 : take_big_endian(&options, take_u8(&options) - 2U);
        if (kind == 2)
            connection->segment_size = MIN((uint32_t)value, mtu - IP4_SIZE - TCP_SIZE);
        if (kind == 3)
            connection->scale = (uint8_t)value;
    }
    connection->open = connection->owes_ack = true;
}

static void take_ack(struct connection *connection, uint32_t acknowledged, bool is_bare)
{
    int32_t progress = (int32_t)(acknowledged - connection->unacknowledged);
    if (progress > 0) {
        connection->unacknowledged = acknowledged;
        connection->duplicates = 0;
    }
    if ((int32_t)(acknowledged - connection->next) > 0 ||
        (progress == 0 && is_bare && connection->next != acknowledged &&
         connection->duplicates++ == 0))
        connection->next = acknowledged;
}

static void take_segment(struct reader in, const struct connection *busy)
{
    take(&in, 2);
    struct connection *connection = &connections[take_be16(&in)];
    uint32_t sequence = take_be32(&in), acknowledged = take_be32(&in);
    size_t options_size = (take_u8(&in) >> 4) * 4U - TCP_SIZE;
    uint8_t flags = take_u8(&in);
    uint32_t window = (uint32_t)take_be16(&in) << connection->scale;
    take(&in, 4);
    struct reader options = reader_of(take(&in, options_size), options_size);
    if (!connection->service)
        return;
    if (flags & FLAG_RST)
        errx(1, "a connection to port %d was reset", connection->service);
    if (flags & FLAG_SYN && !connection->open) {
        take_greeting(connection, options);
        connection->expected = ++sequence;
    }
    take_ack(connection, acknowledged, in.left == 0 && MIN(window, WINDOW) == connection->window);
    connection->window = MIN(window, WINDOW);
    connection->owes_ack |= in.left > 0 || flags & FLAG_FIN || sequence != connection->expected;
    if (sequence == connection->expected) {
        connection->unread += in.left;
        connection->ended |= flags & FLAG_FIN;
        connection->expected += (uint32_t)in.left + (flags & FLAG_FIN);
    }
    if (connection != busy)
        transmit(connection);
}

static void take_frames(const struct connection *busy)
{
    for (const uint8_t *record; (record = driver_receive());) {
        const uint8_t *ip = record + BH_HEADER_SIZE + ETHERNET_SIZE;
        if (load_be16(ip - 2) != ETHER_IP4)
            continue;
        datagrams_unread += ip[IP4_PROTOCOL] == PROTO_UDP;
        if (ip[IP4_PROTOCOL] == PROTO_TCP)
            take_segment(reader_of(ip + IP4_SIZE, load_be16(ip + IP4_LENGTH) - (size_t)IP4_SIZE),
                         busy);
    }
}

static void await_news(struct connection *connection)
{
    transmit(connection);
    for (int retries = 0; !driver_wait(RETRY_MS); retries++) {
        if (retries == RETRIES_MAX)
            errx(1, "the back end has fallen silent");
        connection->next = connection->unacknowledged;
        connection->window = MAX(connection->window, 1);
        transmit(connection);
    }
    take_frames(connection);
}

void stack_open(uint32_t server, char **arguments)
{
    if (!arguments[0] || !arguments[1])
        errx(2, "after the address come the back end's socket and the MTU");
    server_address = server;
    /* passt binds the same port on the host, so each client needs its own. */
    datagram_port = (uint16_t)(FIRST_PORT + getpid() % DATAGRAM_PORTS);
    offloads = driver_open(arguments[0]);
    mtu = (uint32_t)strtoul(arguments[1], NULL, 10);
}

int stack_begin_connecting(enum service service)
{
    static uint32_t count;
    struct connection *connection;
    do
        connection = &connections[FIRST_PORT + count++ % (UINT16_MAX - FIRST_PORT)];
    while (connection->service);
    uint32_t first = count << 12;
    *connection = (struct connection){service, first, first, .queued = first + 1};
    transmit(connection);
    return (int)(connection - connections);
}

int stack_connect(enum service service)
{
    int port = stack_begin_connecting(service);
    while (!connections[port].open)
        await_news(&connections[port]);
    transmit(&connections[port]);
    driver_flush();
    return port;
}

void stack_send(int port, size_t length)
{
    struct connection *connection = &connections[port];
    connection->queued += (uint32_t)length;
    while (connection->queued - connection->next > BLOCK_SIZE)
        await_news(connection);
}

size_t stack_receive(int port)
{
    struct connection *connection = &connections[port];
    while (connection->unread == 0 && !connection->ended)
        await_news(connection);
    size_t length = connection->unread;
    connection->unread = 0;
    return length;
}

void stack_close(int port)
{
    struct connection *connection = &connections[port];
    if (connection->ended) {
        connection->queued++;
        connection->shut_down = true;
        transmit(connection);
    } else {
        send_segment(connection, FLAG_ACK | FLAG_RST, 0);
    }
    driver_flush();
    connection->service = 0;
}

void stack_send_datagram(void)
{
    struct writer out = begin_packet(datagram_port, DATAGRAM_ECHO);
    put_be32(&out, (UDP_SIZE + DATAGRAM_SIZE) << 16);
    send_packet(&out, PROTO_UDP, DATAGRAM_SIZE, DATAGRAM_SIZE);
}

bool stack_receive_datagram(void)
{
    while (datagrams_unread == 0 && driver_wait(DATAGRAM_TIMEOUT_MS))
        take_frames(NULL);
    return datagrams_unread > 0 && datagrams_unread--;
}
