/* A replacement for the writev() with which a VMM sends a guest's frame to its tap.
 * Build with: cc -c guarded_write.c $(pkg-config --cflags bulkhead-frame) */
#include <bulkhead/frame.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* `parts` lie in guest memory and begin with the 12-byte header. `features` are as negotiated.
 * Returns BH_ACCEPTED, or the rule to count and to log with bh_rule_name(). */
enum bh_rule guarded_write(int tap, const struct iovec *parts, int count, uint64_t features);

enum bh_rule guarded_write(int tap, const struct iovec *parts, int count, uint64_t features)
{
    static _Thread_local uint8_t copy[BH_RECORD_MAX], scratch[BH_RECORD_MAX];
    size_t length = 0;
    for (int i = 0; i < count; length += parts[i++].iov_len) {
        if (parts[i].iov_len > sizeof copy - length)
            return BH_FRAME_LONG;
        memcpy(copy + length, parts[i].iov_base, parts[i].iov_len);
    }

    const struct bh_config config = {.features = features, .mtu = 1500, .max_vlan_tags = 2};
    struct bh_frame frame;
    const uint8_t *record;
    enum bh_rule rule = bh_frame_check(&config, copy, length, &frame);
    while ((length = bh_frame_next(&frame, scratch, &record)) > 0)
        if (write(tap, record, length) < 0)
            break; /* lost, as on a wire */
    return rule;
}
