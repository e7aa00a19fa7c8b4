/* The gate: a link towards the VM, an uplink towards the world, and the frame core between. */
#pragma once

#include <sys/uio.h>

#include "base/loop.h"
#include "gate/record_queue.h"
#include "gate/throttle.h"
#include "wire/gate_message.h"

struct gate;

enum delivery {
    DELIVERED,
    DELIVER_LATER, /* there is no room now; the link wakes the loop when there may be */
};

/* Room in the guest's next buffers for the payload of several frames, so that a socket can be read
 * straight into them. They are only ever written to. */
struct loan {
    size_t header_size; /* left free at the start of each record */
    size_t frame_payload;
    size_t length; /* what is wanted, and then what was found, in whole frames */
    struct iovec *parts;
    size_t part_count; /* how many fit, and then how many there are */
};

struct link {
    struct gate *gate;
    uint64_t features; /* as negotiated with the guest */
    /* Takes over a connection to a VMM. */
    void (*attach)(struct link *link, int fd);
    void (*detach)(struct link *link);
    /* Copies the guest's next record. A longer one is cut, and `*length` tells its whole size. */
    bool (*receive)(struct link *link, uint8_t record[BH_RECORD_MAX], size_t *length);
    enum delivery (*send)(struct link *link, const uint8_t *record, size_t length);
    /* These two may be NULL. The second sends the next frame of a loan, given its headers. */
    void (*lend)(struct link *link, struct loan *loan);
    void (*send_lent)(struct link *link, const uint8_t *headers, size_t size, size_t payload);
    /* Ends a batch, and lets the guest know. May be NULL. */
    void (*flush)(struct link *link);
    /* Only the stand-in for a tap has this. */
    void (*set_up)(struct link *link, const struct tap_setup *setup);
};

struct uplink {
    uint32_t frame_flags; /* for bh_config */
    /* An accepted frame. It is valid until the next one is taken, or if kept until `flush`. */
    void (*take)(struct uplink *uplink, struct bh_frame *frame);
    /* Lets go of what it asked for with gate_keep(). May be NULL if it never does. */
    void (*flush)(struct uplink *uplink);
    /* If set, goes on with that frame within the budget, and is true once it is done with. */
    bool (*finish)(struct uplink *uplink);
    /* If set, hears of a frame that was dropped for the MTU. */
    void (*too_big)(struct uplink *uplink, const struct bh_frame *frame);
    /* Does what has piled up. True if it stopped for the budget, with more to do. */
    bool (*work)(struct uplink *uplink);
    /* The supervisor's answer, if it ever asks for one. Owns `fd`. */
    void (*answered)(struct uplink *uplink, const struct gate_message *message, int fd);
    /* The guest is gone. */
    void (*reset)(struct uplink *uplink);
};

enum {
    KEPT_MAX = 512 * KIB
};

struct gate {
    struct loop loop;
    struct gate_config config;
    struct watch control;
    bool stopping;
    struct link *link;
    bool link_attached, link_ending;
    struct uplink *uplink;
    int64_t budget; /* what is left of this turn's work, in bytes or their equivalent */
    struct counters counters;
    struct timer report_timer;
    struct frame_sample sample; /* of the record being judged, as it came */
    struct throttle from_guest, to_guest;
    struct record_queue backlog; /* for the guest, while it has no room */
    size_t kept;                 /* the next record is copied to this place in `record` */
    uint8_t record[KEPT_MAX + BH_RECORD_MAX];
};

/* What a step costs, against a byte copied. */
enum {
    COST_OF_DESCRIPTOR = 64,
    COST_OF_FRAME = 4096
};

enum {
    FEATURE_GUEST_CSUM = 1,
    FEATURE_GUEST_TSO4 = 7,
    FEATURE_GUEST_TSO6 = 8,
};
#define FEATURE(number) (UINT64_C(1) << (number))

/* `gate` must be zeroed. Set its link and uplink afterwards. Sets errno. */
MUST_CHECK bool gate_open(struct gate *gate, const struct gate_config *config, int control_fd);
/* Moves frames both ways, within one turn's budget. True if there is more to do at once. */
bool gate_work(struct gate *gate);
/* Until the supervisor says no more. */
void gate_run(struct gate *gate);

/* Ends the process, and with it all traffic. */
_Noreturn void gate_fail(const char *why);
void gate_tell(struct gate *gate, const struct gate_message *message);
void gate_count(struct gate *gate, enum counter counter);
/* For the record being judged. */
void gate_count_drop(struct gate *gate, enum bh_rule rule);
/* For a link whose VMM is gone or wrong. It is detached at the end of the turn. */
void gate_end_link(struct gate *gate);

/* Delivers a record to the guest, now or from the backlog. */
void gate_send(struct gate *gate, const uint8_t *record, size_t length);

/* A loan of no length if the link makes none, or frames have to wait. */
void gate_borrow(struct gate *gate, struct loan *loan);
void gate_send_lent(struct gate *gate, const uint8_t *headers, size_t size, size_t payload);

/* Keeps the frame being taken, up to `end`, from being written over. */
static inline void gate_keep(struct gate *gate, const uint8_t *end)
{
    gate->kept = (size_t)(end - gate->record);
}

/* While this holds, read nothing that could wait in its socket. */
static inline bool gate_congested(const struct gate *gate)
{
    return !record_queue_empty(&gate->backlog);
}
