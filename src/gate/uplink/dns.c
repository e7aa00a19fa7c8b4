#include "gate/uplink/dns.h"

#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "gate/uplink/dns_records.h"
#include "gate/uplink/reply.h"

enum {
    DNS_PORT = 53,
    IS_RESPONSE = 0x8000,
    OPCODE_MASK = 0x7800,
    RECURSION_DESIRED = 0x0100,
    RECURSION_AVAILABLE = 0x0080,
    CODE_MASK = 0x000f,
    RESPONSE_MAX = 16 * KIB,
    TYPE_A = 1,
    TYPE_AAAA = 28,
    TYPE_ANY = 255,
    TTL_SECONDS = 60,
};

enum response_code {
    NO_ERROR,
    FORMAT_ERROR,
    SERVER_FAILURE,
    NO_SUCH_NAME,
    NOT_IMPLEMENTED
};

bool dns_is_query(const struct packet *datagram)
{
    return is_gateway(datagram->destination) && load_be16(datagram->bytes + 2) == DNS_PORT;
}

static void put_start(struct writer *out, const struct query *query, enum response_code code,
                      uint16_t records)
{
    put_be16(out, query->id);
    put_be16(out, IS_RESPONSE | (query->flags & (OPCODE_MASK | RECURSION_DESIRED)) |
                      RECURSION_AVAILABLE | code);
    put_be16(out, query->question_size > 0);
    put_be16(out, records);
    put_be32(out, 0);
    put_bytes(out, query->question, query->question_size);
}

static void send_response(struct sockets *sockets, const struct query *query, size_t length)
{
    reply_datagram(sockets,
                   (struct reply){.source = query->server,
                                  .destination = query->guest,
                                  .length = (uint32_t)length},
                   DNS_PORT, query->guest_port);
}

static void respond(struct sockets *sockets, const struct query *query, enum response_code code,
                    uint32_t address)
{
    struct writer out = reply_udp_payload(sockets);
    put_start(&out, query, code, address != 0);
    if (address) {
        put_be16(&out, DNS_POINTER_TO_QUESTION);
        put_be16(&out, query->type == TYPE_AAAA ? TYPE_AAAA : TYPE_A);
        put_be16(&out, DNS_CLASS_INTERNET);
        put_be32(&out, TTL_SECONDS);
        const struct ip_address stand_in = stand_in6(address);
        size_t skipped = query->type == TYPE_AAAA ? 0 : IP4_IN_IP6;
        put_be16(&out, sizeof stand_in.bytes - skipped);
        put_bytes(&out, stand_in.bytes + skipped, sizeof stand_in.bytes - skipped);
    }
    send_response(sockets, query, out.used);
}

/* It goes whole, in fragments if need be, since the gateway has no TCP to ask again over. The name
 * has an address here, so one that the world does not know only lacks such records. */
static void records_arrived(struct watch *watch, uint32_t events)
{
    (void)events;
    struct record_query *asked = CONTAINER_OF(watch, struct record_query, answer);
    struct sockets *sockets = asked->sockets;
    const struct query *query = &asked->query;
    ssize_t size = read(watch->fd, sockets->scratch, sizeof sockets->scratch);
    watch_close(&sockets->gate->loop, watch);
    asked->query.waiting = false;
    int code = size >= DNS_HEADER_SIZE ? sockets->scratch[3] & CODE_MASK : SERVER_FAILURE;
    struct writer out = writer_of(reply_udp_payload(sockets).start, RESPONSE_MAX), start = out;
    put_start(&out, query, NO_ERROR, 0);
    int count = code == NO_ERROR || code == NO_SUCH_NAME
                    ? dns_copy_records(sockets->scratch, (size_t)size, query->type, &out)
                    : -1;
    if (count < 0) {
        respond(sockets, query, SERVER_FAILURE, 0);
        return;
    }
    put_start(&start, query, NO_ERROR, (uint16_t)count);
    send_response(sockets, query, out.used);
}

static void await_records(struct sockets *sockets, const struct query *query, int fd)
{
    struct record_query *place = sockets->lookups.record_queries, *end = place + RECORD_QUERIES_MAX;
    while (place < end && place->query.waiting)
        place++;
    if (place < end) {
        *place = (struct record_query){sockets, *query, {.fd = fd, .ready = records_arrived}};
        place->query.waiting = watch_try(&sockets->gate->loop, &place->answer, EPOLLIN);
    }
    if (place == end || !place->query.waiting) {
        close(fd);
        respond(sockets, query, SERVER_FAILURE, 0);
    }
}

/* A question has nothing before it to point to, so compression is malformed here. */
static bool take_name(struct reader *in, char text[NAME_SIZE + 1])
{
    size_t used = 0;
    for (size_t length; (length = take_u8(in)) != 0;) {
        const uint8_t *label = take(in, length);
        if (!label || length > DNS_LABEL_MAX || used + length + 1 > NAME_SIZE)
            return false;
        /* These would read as another name; '?' makes it no host name at all. */
        for (size_t i = 0; i < length; i++)
            text[used++] = (char)(label[i] == '.' || label[i] == 0 ? '?' : label[i]);
        text[used++] = '.';
    }
    text[used] = '\0';
    return !in->failed;
}

static enum response_code parse_question(struct reader *in, struct query *query,
                                         char name[NAME_SIZE])
{
    char text[NAME_SIZE + 1];
    uint16_t questions = take_be16(in);
    take(in, 6);
    const uint8_t *start = in->at;
    if (query->flags & OPCODE_MASK)
        return NOT_IMPLEMENTED;
    if (questions != 1 || !take_name(in, text))
        return FORMAT_ERROR;
    query->type = take_be16(in);
    uint16_t class = take_be16(in);
    if (in->failed)
        return FORMAT_ERROR;
    query->question_size = (uint16_t)(in->at - start);
    memcpy(query->question, start, query->question_size);
    if (class != DNS_CLASS_INTERNET)
        return NOT_IMPLEMENTED;
    /* Tools look addresses up in reverse unasked; that is no denial worth a message. */
    return name_canonical(text, name) && !text_ends_with(name, ".arpa") ? NO_ERROR : NO_SUCH_NAME;
}

void dns_take(struct sockets *sockets, const struct packet *datagram)
{
    struct lookups *lookups = &sockets->lookups;
    struct reader in = reader_of(datagram->bytes + UDP_SIZE, datagram->length - UDP_SIZE);
    struct gate_message lookup = {.type = GATE_LOOKUP, .id = lookups->next};
    struct query query = {.waiting = true,
                          .guest = datagram->source,
                          .server = datagram->destination,
                          .guest_port = load_be16(datagram->bytes)};
    query.id = take_be16(&in);
    query.flags = take_be16(&in);
    if (datagram->length < UDP_SIZE + DNS_HEADER_SIZE || query.flags & IS_RESPONSE) {
        gate_count(sockets->gate, BAD_DNS);
        return;
    }
    enum response_code code = parse_question(&in, &query, lookup.name);
    if (code == FORMAT_ERROR)
        gate_count(sockets->gate, BAD_DNS);
    if (code != NO_ERROR) {
        respond(sockets, &query, code, 0);
    } else if (lookups->queries[lookups->next].waiting) {
        gate_count(sockets->gate, LIMIT_LOOKUPS);
    } else {
        lookups->queries[lookups->next] = query;
        lookups->next = (lookups->next + 1) % LOOKUPS_MAX;
        lookup.record_type = dns_type_name(query.type) ? query.type : 0;
        gate_tell(sockets->gate, &lookup);
    }
}

void dns_answered(struct sockets *sockets, const struct gate_message *answer, int fd)
{
    struct query *query = &sockets->lookups.queries[answer->id % LOOKUPS_MAX];
    if (!query->waiting) {
        close_fd(&fd);
        return;
    }
    query->waiting = false;
    if (fd >= 0) {
        await_records(sockets, query, fd);
        return;
    }
    /* Either stand-in leads to whatever addresses the name has, so both paths work or neither. */
    bool wants_address = query->type == TYPE_A || query->type == TYPE_ANY ||
                         (query->type == TYPE_AAAA && carries_ip6(sockets) &&
                          !sockets->gate->config.has_no_stand_ins6);
    if (answer->answer == ANSWER_YES)
        respond(sockets, query, NO_ERROR, wants_address ? answer->address : 0);
    else
        respond(sockets, query, answer->answer == ANSWER_DENIED ? NO_SUCH_NAME : SERVER_FAILURE, 0);
}
