/* inspection-rig [OPTION VALUE]...
 *
 * The supervisor's dialer and inspection with no VM and no gate: each `--to NAME:PORT` gets a port
 * on the loopback address that stands for the guest's side. It prints those, the placeholders and
 * the CA as one line of JSON, and then takes a rule to deny, or "setup", from each line of input.
 * A rule ends the setup, in which it starts if it has a --setup-secret.
 */
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

#include "network/access.h"
#include "network/inspection/inspection.h"
#include "policy/file.h"

struct listener {
    struct watch watch;
    struct destination to;
};

static struct access given;
static struct loop loop;
static struct event_log events;
static struct dialer dialer;
static struct inspection inspection;
static struct listener listeners[16];
static size_t listener_count;
static json_t *ports;
static bool is_over;

static void guest_arrives(struct watch *watch, uint32_t unused)
{
    (void)unused;
    const struct destination *to = &CONTAINER_OF(watch, struct listener, watch)->to;
    if (!hosts_find(&dialer.hosts, to->name))
        hosts_add(&dialer.hosts, to->name);
    inspection_accept(&inspection, accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC), to, NULL);
}

static bool open_listener(char *where)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    INVARIANT(listener_count < COUNT_OF(listeners) &&
              bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, 1024) == 0 &&
              getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    json_object_set_new(ports, where, json_integer(ntohs(address.sin_port)));
    struct listener *listener = &listeners[listener_count++];
    *listener = (struct listener){{.fd = fd, .ready = guest_arrives},
                                  {.name = strsep(&where, ":"), .protocol = IPPROTO_TCP}};
    listener->to.port = (uint16_t)strtoul(where, NULL, 10);
    watch_set(&loop, &listener->watch, EPOLLIN);
    return true;
}

static bool take_option(const char *option, char *value, struct error *error)
{
    if (text_equal(option, "--to"))
        return open_listener(value);
    if (text_equal(option, "--secret"))
        return secrets_add(&given.secrets, value, error);
    if (text_equal(option, "--setup-secret"))
        return secrets_add_for_setup(&given.secrets, value, error);
    if (text_equal(option, "--secret-header"))
        return secrets_set_header(&given.secrets, value, error);
    if (text_equal(option, "--secret-command"))
        return secrets_set_command(&given.secrets, value, error);
    if (text_equal(option, "--no-masking"))
        return secrets_add_unmasked(&given.secrets, value, error);
    if (text_equal(option, "--upstream-ca"))
        return (given.upstream_ca = value) != NULL;
    return policy_add(&given.policy, value, text_equal(option, "--deny"), "", error);
}

static void order_arrives(struct watch *watch, uint32_t unused)
{
    (void)unused;
    char line[RULE_TEXT_MAX] = "";
    struct error error;
    is_over = read(watch->fd, line, sizeof line - 1) <= 0;
    if (is_over)
        return;
    bool is_setup = text_equal(strtok(line, "\n"), "setup");
    INVARIANT(is_setup || policy_add(&given.policy, line, true, "", &error));
    inspection_set_policy(&inspection, &given.policy, !is_setup);
    dprintf(STDOUT_FILENO, "done\n");
}

static void announce(void)
{
    AUTO_STRINGS struct strings env = {0};
    AUTO_BUFFER struct buffer line = {0};
    json_t *assignments = json_array();
    secrets_add_placeholders(&given.secrets, &env);
    secrets_add_setup_placeholders(&given.secrets, &env);
    for (size_t i = 0; i < env.count; i++)
        json_array_append_new(assignments, json_string(env.items[i]));
    AUTO_JSON json_t *news = json_pack("{so so ss}", "ports", ports, "env", assignments, "ca",
                                       inspection_ca_pem(&inspection));
    json_serialise(news, false, &line);
    dprintf(STDOUT_FILENO, "%s", buffer_text(&line));
}

static bool run(char **arguments, struct error *error)
{
    static struct watch orders = {.fd = STDIN_FILENO, .ready = order_arrives};
    for (; arguments[0] && arguments[1]; arguments += 2)
        if (!take_option(arguments[0], arguments[1], error))
            return false;
    if (!access_complete(&given, error) || !event_log_open(&events, error) ||
        !dialer_open(&dialer, &loop, &given.policy, NULL, 0, &events, error) ||
        !inspection_start(&inspection, &dialer, &given.policy, &given.secrets, given.upstream_ca,
                          &(struct buffer){0}, error))
        return false;
    inspection_set_policy(&inspection, &given.policy, !secrets_are_for_setup(&given.secrets));
    while (!is_over) {
        loop_turn(&loop, false);
        if (!inspection_check(&inspection, error))
            return false;
        if (!orders.events && inspection_is_ready(&inspection)) {
            announce();
            watch_set(&loop, &orders, EPOLLIN);
        }
    }
    return true;
}

int main(int argc, char **argv)
{
    struct error error;
    INVARIANT(argc > 1 && loop_open(&loop));
    ports = json_object();
    bool is_well = run(argv + 1, &error);
    if (!is_well)
        say("%s", error.text);
    inspection_stop(&inspection);
    return is_well ? 0 : EXIT_OWN_FAILURE;
}
