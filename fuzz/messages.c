/* All that the supervisor reads from a gate or a guest: gate messages, the channel, terminal
 * output. */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/terminal_filter.h"
#include "fuzz.h"
#include "job/guest.h"
#include "network/counter_report.h"
#include "network/flows.h"

static void check_refusal(struct flows *flows, const struct gate_message *answer, int fd)
{
    (void)flows;
    INVARIANT(fd < 0 && answer->answer != ANSWER_YES);
}

static void take_gate_message(struct flows *flows, struct counters *counters, struct reader piece)
{
    struct gate_message message;
    uint8_t again[GATE_MESSAGE_MAX];
    if (!gate_message_decode(piece.at, piece.left, &message))
        return;
    INVARIANT(gate_message_encode(&message, again) == piece.left &&
              memcmp(again, piece.at, piece.left) == 0);
    bool honest = message.type == GATE_LOOKUP       ? flows_look_up(flows, &message)
                  : message.type == GATE_DIAL       ? flows_dial(flows, &message)
                  : message.type == GATE_CLOSE      ? flows_hang_up(flows, &message)
                  : message.type == GATE_KEEP_ALIVE ? flows_keep_alive(flows, &message)
                  : message.type == GATE_COUNTERS
                      ? counters_update(counters, &message.counters, flows->dialer->log)
                      : true;
    (void)honest;
}

/* The policy is empty, so whatever the gate asks for, nothing may be resolved or dialled. */
static void be_a_gate(struct loop *loop, struct reader in)
{
    static const struct policy nothing_allowed;
    static struct dialer dialer;
    static struct flows flows = {.dialer = &dialer, .answer = check_refusal};
    static struct event_log log = {.fd = -1, .quota = UINT64_MAX};
    struct counters counters = {0};
    struct error error;
    if (log.fd < 0) {
        log.fd = open("/dev/null", O_WRONLY);
        INVARIANT(dialer_open(&dialer, loop, &nothing_allowed, NULL, 0, &log, &error));
    }
    while (in.left > 0)
        take_gate_message(&flows, &counters, take_piece(&in));
    INVARIANT(dialer.connections_made == 0);
    flows_abort_all(&flows);
    json_object_clear(dialer.denials.denied);
    json_object_clear(dialer.denials.failures);
}

static void be_a_guest(struct loop *loop, struct reader in)
{
    struct guest guest = {0};
    AUTO_CLOSE int init = -1, stdout_reader = -1, stdin_writer = -1, client = -1;
    int ours, stdout_writer, stdin_reader, tunnel;
    INVARIANT(make_socket_pair(SOCK_STREAM, &tunnel, &client) &&
              make_socket_pair(SOCK_STREAM | SOCK_NONBLOCK, &ours, &init) &&
              make_pipe(&stdout_reader, &stdout_writer) &&
              make_pipe(&stdin_reader, &stdin_writer) && write_all(stdin_writer, "input", 5));
    guest_open(&guest, loop, ours);
    channel_attach(&guest.channel, STREAM_STDOUT, STREAM_RECEIVES, stdout_writer);
    channel_attach(&guest.channel, STREAM_STDIN, STREAM_SENDS, stdin_reader);
    channel_attach_tunnel(&guest.channel, 0, false, tunnel);
    uint8_t start = take_u8(&in);
    guest.has_setup = start & 1;
    guest.phase = (enum phase)((start >> 1) % (PHASE_FINISHED + 1));
    while (in.left > 0 && !guest.channel.closed) {
        struct reader piece = take_piece(&in);
        send(init, piece.at, piece.left, MSG_NOSIGNAL);
        loop_run_ready(loop, 0);
    }
    channel_free(&guest.channel);
}

/* What passed once passes again, and begins no string sequence. */
static void write_to_terminal(struct reader in)
{
    const struct terminal_filter fresh = {.full_screen = take_u8(&in) & 1};
    struct terminal_filter first = fresh, second = fresh;
    AUTO_FREE uint8_t *once = allocate(3, in.left + TERMINAL_HELD_MAX);
    size_t length = terminal_filter(&first, in.at, in.left, once);
    AUTO_FREE uint8_t *twice = allocate(3, length + TERMINAL_HELD_MAX);
    INVARIANT(terminal_filter(&second, once, length, twice) == length &&
              memcmp(once, twice, length) == 0);
    for (size_t i = 0; i < length; i++)
        INVARIANT(once[i] != 0x1b ||
                  (i + 1 < length && strchr(fresh.full_screen ? "[(78DEM=>" : "[", once[i + 1])));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct loop loop;
    struct reader in = reader_of(data, size);
    struct guest_message job;
    if (!loop.timers.next)
        INVARIANT(loop_open(&loop));
    silence_notices();
    uint8_t choice = take_u8(&in) % 4;
    if (choice == 0)
        be_a_gate(&loop, in);
    else if (choice == 1)
        be_a_guest(&loop, in);
    else if (choice == 2)
        write_to_terminal(in);
    else if (guest_message_decode(&in, true, &job))
        job_free(&job.job);
    return 0;
}
