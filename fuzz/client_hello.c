/* The check of ClientHellos, in a whole gate. The input is both sides' bytes, and how they are cut.
 * A plain server of our own reads what got through, and must never find a hello for another name.
 */
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "fuzz.h"
#include "rig.h"

#define NAME "a.test"

struct scene {
    struct rig *rig;
    int far;
    uint32_t gate_next;
    bool server_accepted, server_spoke_first, finished, closed;
    struct writer sent, arrived;
};

static struct reader vector(struct reader *in, size_t width)
{
    size_t length = take_big_endian(in, width);
    const uint8_t *bytes = take(in, length);
    return bytes ? reader_of(bytes, length) : reader_of("", 0);
}

/* As lenient as any server: it believes every name that it can find. */
static void check_names(struct reader hello)
{
    unsigned names = 0;
    take(&hello, 34);
    vector(&hello, 1);
    vector(&hello, 2);
    vector(&hello, 1);
    for (struct reader extensions = vector(&hello, 2); extensions.left > 0;) {
        uint16_t type = take_be16(&extensions);
        struct reader extension = vector(&extensions, 2);
        for (struct reader list = vector(&extension, 2); type == 0 && list.left > 0; names++) {
            take(&list, 1);
            struct reader name = vector(&list, 2);
            INVARIANT((name.left == strlen(NAME) || name.left == strlen(NAME ".")) &&
                      strncasecmp((const char *)name.at, NAME ".", name.left) == 0);
        }
    }
    INVARIANT(names == 1);
}

/* It skips other records, and takes a second hello unless it has accepted the first. */
static void check_arrived(const struct scene *scene)
{
    static uint8_t joined[256 * KIB];
    struct writer messages = writer_of(joined, sizeof joined);
    struct reader in = reader_of(scene->arrived.start, scene->arrived.used);
    INVARIANT(in.left <= scene->sent.used && memcmp(in.at, scene->sent.start, in.left) == 0);
    if (scene->server_spoke_first || in.left < 6 || in.at[0] < 20 || in.at[0] > 23 || in.at[1] != 3)
        return;
    while (in.left > 0) {
        uint8_t type = take_u8(&in);
        take(&in, 2);
        struct reader body = vector(&in, 2);
        put_bytes(&messages, body.at, type == RECORD_HANDSHAKE ? body.left : 0);
    }
    in = reader_of(joined, messages.used);
    for (int i = 0; i < (scene->server_accepted ? 1 : 2) && (i == 0 || in.left); i++) {
        INVARIANT(take_u8(&in) == MESSAGE_CLIENT_HELLO);
        check_names(vector(&in, 3));
    }
}

static void settle(struct scene *scene)
{
    struct writer *arrived = &scene->arrived;
    struct gate_message message;
    ssize_t count =
        read(scene->far, arrived->start + arrived->used, arrived->capacity - arrived->used);
    arrived->used += (size_t)MAX(count, 0);
    rig_settle(scene->rig);
    scene->closed |= rig_hear(scene->rig, &message);
    scene->gate_next = scene->rig->last.sequence + scene->rig->last.length;
}

static void guest_sends(struct scene *scene, struct reader bytes, size_t step, uint8_t flags)
{
    do {
        /* What was not taken is sent again with other bytes, as only a hostile guest would. */
        scene->sent.used = scene->rig->last.acknowledged - 1;
        struct segment segment = {.key = rig_key(false),
                                  .flags = FLAG_ACK | flags,
                                  .sequence = scene->rig->last.acknowledged,
                                  .acknowledged = scene->gate_next,
                                  .window = UINT16_MAX,
                                  .length = (uint32_t)MIN(step, bytes.left)};
        segment.payload = take(&bytes, segment.length);
        put_bytes(&scene->sent, segment.payload, segment.length);
        rig_give_segment(scene->rig, &segment);
        settle(scene);
    } while (bytes.left > 0 && !scene->closed);
}

/* A right hello around a name and further extensions from the input, in records of its choosing. */
static struct reader make_hello(struct reader *in)
{
    static uint8_t message[1024], records[6 * sizeof message];
    struct writer out = writer_of(message, sizeof message),
                  cut = writer_of(records, sizeof records);
    size_t step = take_u8(in) + 1U;
    struct reader name = vector(in, 1), extra = vector(in, 1);
    name = name.left ? name : reader_of(NAME, strlen(NAME));
    put_be32(&out, MESSAGE_CLIENT_HELLO << 24 | (49 + name.left + extra.left));
    put_zeros(&out, 38);
    put_be16(&out, 9 + name.left + extra.left);
    put_be32(&out, name.left + 5);
    put_be16(&out, name.left + 3);
    put_big_endian(&out, name.left, 3);
    put_bytes(&out, name.at, name.left);
    put_bytes(&out, extra.at, extra.left);
    for (size_t at = 0; at < out.used; at += step) {
        put_bytes(&cut, "\x16\x03\x01", 3);
        put_be16(&cut, MIN(step, out.used - at));
        put_bytes(&cut, message + at, MIN(step, out.used - at));
    }
    return reader_of(records, cut.used);
}

static void server_sends(struct scene *scene, struct reader *in, uint8_t choice)
{
    static const uint8_t retry[] =
        "\x16\x03\x03\x00\x26\x02\x00\x00\x22\x03\x03"
        "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91"
        "\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c";
    struct reader bytes = choice & 8 ? reader_of(retry, sizeof retry - 1) : vector(in, 1);
    scene->server_spoke_first |= scene->arrived.used < 6;
    scene->server_accepted |= !(choice & 8); /* for all that we know */
    send(scene->far, bytes.at, bytes.left, MSG_NOSIGNAL);
    rig_settle(scene->rig);
    settle(scene);
}

static void open_flow(struct scene *scene)
{
    struct gate_message dial;
    rig_give_segment(scene->rig, &(struct segment){.key = rig_key(false), .flags = FLAG_SYN});
    INVARIANT(rig_hear(scene->rig, &dial));
    scene->far = rig_connect(scene->rig, &dial, true, NAME);
    scene->gate_next = scene->rig->last.sequence + 1;
    rig_give_segment(scene->rig, &(struct segment){.key = rig_key(false),
                                                   .flags = FLAG_ACK,
                                                   .sequence = 1,
                                                   .acknowledged = scene->gate_next,
                                                   .window = UINT16_MAX});
    scene->rig->last.sequence++;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t sent[256 * KIB], arrived[sizeof sent];
    struct scene scene = {.rig = rig_shared(),
                          .sent = writer_of(sent, sizeof sent),
                          .arrived = writer_of(arrived, sizeof arrived)};
    open_flow(&scene);
    struct reader in = reader_of(data, size);
    for (int steps = 0; steps < 12 && in.left > 0 && !scene.closed && !scene.finished; steps++) {
        uint8_t choice = take_u8(&in);
        size_t step = choice >> 4 ? (size_t)1 << (choice >> 4) : 5;
        scene.finished = choice % 8 == 7;
        if (choice % 8 < 3)
            guest_sends(&scene, make_hello(&in), step, 0);
        else if (choice % 8 < 5)
            guest_sends(&scene, take_piece(&in), step, 0);
        else if (choice % 8 < 7)
            server_sends(&scene, &in, choice);
        else
            guest_sends(&scene, vector(&in, 1), 256, FLAG_FIN);
    }
    check_arrived(&scene);
    close_fd(&scene.far);
    return 0;
}
