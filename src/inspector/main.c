/* bulkhead-inspector. It ends the guest's TLS and parses its HTTP, and never sees a secret. */
#include "base/io.h"
#include "base/text.h"
#include "inspector/guest.h"
#include "jail/jail.h"
#include "jail/profiles_inspection.h"
#include "wire/inspection_message.h"

static struct reception reception;
static struct buffer earlier_authority;

static void tell_in_parts(enum inspection_message_type type, struct buffer *text)
{
    struct inspection_message part = {.type = (uint8_t)type};
    while (text->length) {
        text_format(part.text, sizeof part.text, "%s", buffer_text(text));
        buffer_consume(text, strlen(part.text));
        inspection_tell(&part);
    }
}

static void found_authority(int file)
{
    AUTO_BUFFER struct buffer names = {0}, pem = {0};
    INVARIANT(read_to_end(file, INSPECTION_FILE_MAX, &names));
    authority_create(&reception.authority, buffer_text(&names), buffer_text(&earlier_authority));
    authority_pem(&reception.authority, &pem);
    tell_in_parts(INSPECTION_CERTIFICATE, &pem);
    authority_key_pem(&reception.authority, &pem);
    tell_in_parts(INSPECTION_KEY, &pem);
    inspection_tell(&(struct inspection_message){.type = INSPECTION_READY});
}

static void control_ready(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
    /* A packet has room for one descriptor, so a link waits here for its guest. */
    static int link = -1;
    static char name[NAME_SIZE];
    struct inspection_message message;
    for (int fd; inspection_hear(&message, &fd); close_fd(&fd)) {
        if (message.type == INSPECTION_AUTHORITY) {
            INVARIANT(read_to_end(fd, INSPECTION_FILE_MAX, &earlier_authority));
        } else if (message.type == INSPECTION_NAMES) {
            found_authority(fd);
        } else if (message.type == INSPECTION_LINK) {
            link = take_fd(&fd);
            memcpy(name, message.name, sizeof name);
        } else if (message.type == INSPECTION_GUEST) {
            reception_admit(&reception, name, take_fd(&link), take_fd(&fd));
        }
    }
}

int main(void)
{
    static struct watch control = {.fd = INSPECTION_CONTROL_FD, .ready = control_ready};
    reception_prepare(&reception);
    jail_self(&jail_inspector, 0);
    jail_hide_memory();
    watch_set(&reception.loop, &control, EPOLLIN);
    for (;;)
        loop_turn(&reception.loop, false);
}
