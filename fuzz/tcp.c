/* The TCP translator, between a guest, a far side and a clock that all do as the input says.
 * Whatever they do, what arrives on either side must be the right bytes in the right place. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "fuzz.h"
#include "rig.h"

struct scene {
    struct rig *rig;
    struct flow_key key;
    struct gate_message dial;
    bool dialling;
    int far;
    uint32_t guest_first, gate_first; /* the numbers of the streams' first bytes */
    uint32_t far_read, far_written;
    unsigned segments_checked;
};

static void listen_to_gate(struct scene *scene)
{
    const struct segment *last = &scene->rig->last;
    for (struct gate_message message; rig_hear(scene->rig, &message);) {
        scene->dialling = message.type == GATE_DIAL;
        scene->dial = message;
        close_fd(&scene->far);
    }
    if (scene->segments_checked != scene->rig->segments_seen && last->flags & FLAG_SYN) {
        scene->gate_first = last->sequence + 1;
        scene->guest_first = last->acknowledged;
    }
    if (scene->segments_checked != scene->rig->segments_seen && scene->far >= 0)
        for (uint32_t i = 0; i < last->length; i += 61)
            INVARIANT(last->payload[i] == (uint8_t)(last->sequence + i - scene->gate_first));
    scene->segments_checked = scene->rig->segments_seen;
}

static uint32_t near(struct reader *in, uint32_t number)
{
    uint8_t kind = take_u8(in);
    return number + (kind < 160   ? 0
                     : kind < 224 ? kind - 192U
                     : kind < 248 ? take_le16(in) - 32768U
                                  : take_le32(in));
}

static uint32_t some_length(struct reader *in)
{
    uint8_t kind = take_u8(in);
    return kind < 64 ? 0 : kind < 240 ? kind - 63U : take_le16(in) % 65000U;
}

static void guest_sends(struct scene *scene, struct reader *in)
{
    const struct segment *last = &scene->rig->last;
    struct segment segment = {.key = scene->key, .flags = take_u8(in) ^ FLAG_ACK};
    segment.sequence = near(in, last->acknowledged);
    segment.acknowledged =
        near(in, last->sequence + last->length + !!(last->flags & (FLAG_SYN | FLAG_FIN)));
    segment.window = (uint16_t)~take_le16(in);
    segment.length = some_length(in);
    segment.has_scale = segment.flags & FLAG_SYN && segment.window & 1;
    segment.scale = (uint8_t)(segment.window >> 1 & 15);
    rig_give_segment(scene->rig, &segment);
}

static void far_side_reads(struct scene *scene)
{
    static uint8_t bytes[64 * KIB];
    ssize_t count = read(scene->far, bytes, sizeof bytes);
    for (ssize_t i = 0; i < count; i += 61)
        INVARIANT(bytes[i] == (uint8_t)(scene->guest_first + scene->far_read + (uint32_t)i));
    scene->far_read += (uint32_t)MAX(count, 0);
}

static void answer_dial(struct scene *scene, uint8_t choice)
{
    const struct gate_message refusal = {
        .type = GATE_DIAL_ANSWER, .id = scene->dial.id, .answer = ANSWER_DENIED};
    scene->dialling = false;
    scene->far_read = scene->far_written = 0;
    if (choice & 0x80)
        scene->rig->gate.uplink->answered(scene->rig->gate.uplink, &refusal, -1);
    else
        scene->far = rig_connect(scene->rig, &scene->dial, choice & 0x40, "");
}

static void step(struct scene *scene, struct reader *in)
{
    uint8_t choice = take_u8(in);
    if (choice % 8 < 3) {
        guest_sends(scene, in);
    } else if (choice % 8 == 3 && scene->dialling) {
        answer_dial(scene, choice);
    } else if (choice % 8 == 3) {
        far_side_reads(scene);
    } else if (choice % 8 == 4) {
        ssize_t count =
            send(scene->far, rig_counting_bytes(scene->far_written), some_length(in), MSG_NOSIGNAL);
        scene->far_written += (uint32_t)MAX(count, 0);
    } else if (choice % 8 == 5) {
        shutdown(scene->far, choice & 0x80 ? SHUT_RDWR : SHUT_WR);
    } else if (choice % 8 == 6) {
        rig_pass_time(scene->rig, UINT64_C(1) << choice / 8 % 18);
    } else if (scene->far >= 0) {
        /* Segments that were held up could not be told from the next flow's. */
        scene->rig->guest_paused = true;
        far_side_reads(scene);
        rig_pass_time(scene->rig, 1000);
        scene->rig->guest_paused = false;
    }
    rig_settle(scene->rig);
    listen_to_gate(scene);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct scene scene = {.rig = rig_shared(), .key = rig_key(size % 2), .far = -1};
    for (struct reader in = reader_of(data, size); in.left > 0;)
        step(&scene, &in);
    close_fd(&scene.far);
    return 0;
}
