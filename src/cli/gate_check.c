/* `gate check`: a capture through the frame core. It sends nothing. */
#include <stdio.h>

#include "base/json.h"
#include "cli/capture.h"
#include "cli/commands.h"
#include "wire/gate_message.h"

enum {
    EXIT_DROPPED = 1,
    EXIT_UNUSABLE = 2
};

struct settings {
    const char *write_path;
    uint32_t mtu;
    bool as_json;
};

struct tally {
    uint64_t frames, dropped;
    struct counters counters;
};

static const struct option_spec options[] = {
    {"write", 0, "OUT.pcap", set_text, offsetof(struct settings, write_path),
     "save what a tap would be given"},
    {"mtu", 0, "N", set_mtu, offsetof(struct settings, mtu), "of the guest's link (default: 1500)"},
    {"json", 0, NULL, set_flag, offsetof(struct settings, as_json),
     "print only the counts, as JSON"},
    {0},
};

static void check_frames(const struct settings *settings, struct capture *capture,
                         struct tally *tally)
{
    static uint8_t record[BH_RECORD_MAX], scratch[BH_RECORD_MAX];
    const struct bh_config config = {BH_FEATURES_DEFAULT, settings->mtu, VLAN_TAGS_MAX, 0};
    for (size_t length; capture_next(capture, record, &length);) {
        struct bh_frame frame;
        const uint8_t *output;
        enum bh_rule rule = bh_frame_check(&config, record, length, &frame);
        tally->frames++;
        tally->dropped += rule != BH_ACCEPTED;
        counters_add_verdict(&tally->counters, rule, frame.notes);
        if (rule != BH_ACCEPTED && !settings->as_json)
            printf("frame %ju: %s: %s\n", (uintmax_t)tally->frames, bh_rule_name(rule),
                   bh_rule_reason(rule));
        while (settings->write_path && (length = bh_frame_next(&frame, scratch, &output)))
            capture_write(capture, output, length);
    }
}

static json_t *by_rule(const uint64_t *counts)
{
    json_t *object = json_object();
    for (enum bh_rule rule = BH_ACCEPTED + 1; rule < BH_RULE_COUNT; rule++)
        if (counts[rule])
            json_object_set_new(object, bh_rule_name(rule), json_integer((json_int_t)counts[rule]));
    return object;
}

static void print_tally(const struct tally *tally, bool as_json)
{
    uint64_t accepted = tally->frames - tally->dropped;
    AUTO_JSON json_t *report =
        json_pack("{si sI sI sI so so}", "schema", JSON_SCHEMA, "frames", (json_int_t)tally->frames,
                  "accepted", (json_int_t)accepted, "dropped", (json_int_t)tally->dropped, "rules",
                  by_rule(tally->counters.dropped), "mended", by_rule(tally->counters.mended));
    if (as_json)
        json_print(report);
    else
        printf("%ju frame%s: %ju accepted, %ju dropped\n", (uintmax_t)tally->frames,
               tally->frames == 1 ? "" : "s", (uintmax_t)accepted, (uintmax_t)tally->dropped);
}

static int check(const struct command *command, char **operands)
{
    struct settings settings = {.mtu = MTU_DEFAULT};
    struct capture capture = {0};
    struct tally tally = {0};
    struct error error;
    bool usable = options_parse(command, operands, &settings, &error) &&
                  operands_expect(command, operands, 1, &error) &&
                  capture_open(&capture, operands[0], settings.write_path, &error);
    if (usable)
        check_frames(&settings, &capture, &tally);
    if (!capture_close(&capture, usable, &error))
        return command_failed(&error, EXIT_UNUSABLE);
    print_tally(&tally, settings.as_json);
    return tally.dropped ? EXIT_DROPPED : 0;
}

const struct command command_gate_check = {
    .name = "gate check",
    .operands = "IN.pcap",
    .summary = "Say which frames of a capture the gate would drop, and why",
    .example = "bulkhead gate check guest.pcapng --write validated.pcap",
    .options = options,
    .main = check,
};
