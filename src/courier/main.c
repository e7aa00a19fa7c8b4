/* bulkhead-courier. It holds the secrets, and never sees a byte as the guest framed it. */
#include <unistd.h>

#include "base/io.h"
#include "courier/server.h"
#include "jail/jail.h"
#include "jail/profiles_inspection.h"

static struct servers servers;

static _Noreturn void quit(const char *why)
{
    say("%s", why);
    _exit(EXIT_OWN_FAILURE);
}

static void take_trust(int file, const char *complaint)
{
    AUTO_BUFFER struct buffer pem = {0};
    INVARIANT(read_to_end(file, INSPECTION_FILE_MAX, &pem));
    if (servers_trust(&servers, &pem) == 0 && *complaint)
        quit(complaint);
}

static void take_policy(int file, bool secrets_usable)
{
    AUTO_BUFFER struct buffer encoded = {0};
    struct policy *policy = servers.courier.policy;
    struct error error;
    INVARIANT(read_to_end(file, INSPECTION_FILE_MAX, &encoded));
    policy_free(policy);
    *policy = (struct policy){0};
    if (!policy_decode(buffer_bytes(&encoded), encoded.length, policy, &error))
        quit(error.text);
    servers.courier.secrets_usable = secrets_usable;
    servers_judge_again(&servers);
}

static void control_ready(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
    struct inspection_message message;
    for (int fd; inspection_hear(&message, &fd); close_fd(&fd)) {
        if (message.type == INSPECTION_TRUST)
            take_trust(fd, message.text);
        else if (message.type == INSPECTION_POLICY)
            take_policy(fd, message.secrets_usable);
        else if (message.type == INSPECTION_SECRET)
            vault_declare(&servers.courier.vault, &message);
        else if (message.type == INSPECTION_VALUE)
            vault_set_value(&servers.courier.vault, &message);
        else if (message.type == INSPECTION_READY)
            inspection_tell(&message);
        else
            servers_take(&servers, &message, &fd);
    }
}

int main(void)
{
    static struct watch control = {.fd = INSPECTION_CONTROL_FD, .ready = control_ready};
    static struct policy policy;
    servers.courier.policy = &policy;
    servers_prepare(&servers);
    jail_self(&jail_courier, 0);
    jail_hide_memory();
    watch_set(&servers.loop, &control, EPOLLIN);
    for (;;)
        loop_turn(&servers.loop, false);
}
