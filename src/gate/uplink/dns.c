#include "gate/uplink/dns.h"

#include "base/text.h"
#include "gate/uplink/reply.h"

enum {
    DNS_PORT = 53,
    HEADER_SIZE = 12,
    IS_RESPONSE = 0x8000,
    OPCODE_MASK = 0x7800,
    RECURSION_DESIRED = 0x0100,
    RECURSION_AVAILABLE = 0x0080,
    LABEL_MAX = 63,
    TYPE_A = 1,
    TYPE_AAAA = 28,
    TYPE_ANY = 255,
    CLASS_INTERNET = 1,
    POINTER_TO_QUESTION = 0xc000 | HEADER_SIZE,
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

static void respond(struct sockets *sockets, const struct query *query, enum response_code code,
                    uint32_t address)
{
    struct writer out = reply_udp_payload(sockets);
    put_be16(&out, query->id);
    put_be16(&out, IS_RESPONSE | (query->flags & (OPCODE_MASK | RECURSION_DESIRED)) |
                       RECURSION_AVAILABLE | code);
    put_be16(&out, query->question_size > 0);
    put_be16(&out, address != 0);
    put_be32(&out, 0);
    put_bytes(&out, query->question, query->question_size);
    if (address) {
        put_be16(&out, POINTER_TO_QUESTION);
        put_be16(&out, query->type == TYPE_AAAA ? TYPE_AAAA : TYPE_A);
        put_be16(&out, CLASS_INTERNET);
        put_be32(&out, TTL_SECONDS);
        const struct ip_address stand_in = stand_in6(address);
        size_t skipped = query->type == TYPE_AAAA ? 0 : IP4_IN_IP6;
        put_be16(&out, sizeof stand_in.bytes - skipped);
        put_bytes(&out, stand_in.bytes + skipped, sizeof stand_in.bytes - skipped);
    }
    reply_datagram(sockets,
                   (struct reply){.source = query->server,
                                  .destination = query->guest,
                                  .length = (uint32_t)out.used},
                   DNS_PORT, query->guest_port);
}

/* A question has nothing before it to point to, so compression is malformed here. */
static bool take_name(struct reader *in, char text[NAME_SIZE + 1])
{
    size_t used = 0;
    for (size_t length; (length = take_u8(in)) != 0;) {
        const uint8_t *label = take(in, length);
        if (!label || length > LABEL_MAX || used + length + 1 > NAME_SIZE)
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
    if (class != CLASS_INTERNET)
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
    if (datagram->length < UDP_SIZE + HEADER_SIZE || query.flags & IS_RESPONSE) {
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
        gate_tell(sockets->gate, &lookup);
    }
}

void dns_answered(struct sockets *sockets, const struct gate_message *answer)
{
    struct query *query = &sockets->lookups.queries[answer->id % LOOKUPS_MAX];
    if (!query->waiting)
        return;
    query->waiting = false;
    /* Either stand-in leads to whatever addresses the name has, so both paths work or neither. */
    bool wants_address = query->type == TYPE_A || query->type == TYPE_ANY ||
                         (query->type == TYPE_AAAA && carries_ip6(sockets));
    if (answer->answer == ANSWER_YES)
        respond(sockets, query, NO_ERROR, wants_address ? answer->address : 0);
    else
        respond(sockets, query, answer->answer == ANSWER_DENIED ? NO_SUCH_NAME : SERVER_FAILURE, 0);
}
