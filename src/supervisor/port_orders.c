/* `port add` and `port rm`, as a running sandbox carries them out. */
#include "store/quarantine.h"
#include "supervisor/run.h"

static bool store(struct run *run, const struct published_ports *ports, struct error *error)
{
    if (!published_ports_store(ports, &run->supervisor.entry, error))
        return false;
    /* A first run may have yet to write its specification. */
    published_ports_rewrite(ports, &run->plan->specification);
    run->plan->ports = *ports;
    return true;
}

bool run_add_port(struct run *run, const char *text, struct error *error)
{
    struct supervisor *supervisor = &run->supervisor;
    struct published_ports ports = run->plan->ports;
    if (!quarantine_check(&supervisor->entry, error))
        return false;
    /* Its marker may be missing, on a disk that failed. */
    if (supervisor->quarantined)
        return fail(error, "it is in quarantine; `bulkhead release` lets it go on");
    if (!published_ports_add_new(&ports, text, error))
        return false;
    if (ports.count == run->plan->ports.count)
        return true;
    if (event_log_full(&supervisor->log))
        return fail(error, LOG_IS_FULL);
    const struct published_port *port = &ports.ports[ports.count - 1];
    if (!listeners_publish(&run->listeners, port, error))
        return false;
    if (!store(run, &ports, error)) {
        listeners_withdraw(&run->listeners, port);
        return false;
    }
    /* Nobody has been let in yet, and if this fails the run ends before anyone is. */
    return event_log_write(&supervisor->log, "port-added", published_port_json(port)) ||
           fail(error, "%s", supervisor->log.failure.text);
}

/* Closing comes first, and works in quarantine and on a full disk. */
bool run_remove_port(struct run *run, const char *text, struct error *error)
{
    const struct published_ports *before = &run->plan->ports;
    struct published_ports ports = *before;
    if (!published_ports_remove(&ports, text, error))
        return false;
    for (const struct published_port *port = before->ports; port < before->ports + before->count;
         port++)
        if (!published_ports_contain(&ports, port) && listeners_withdraw(&run->listeners, port))
            event_log_write(&run->supervisor.log, "port-removed", published_port_json(port));
    return store(run, &ports, error) ||
           fail_within(error, "it is closed, but stays listed, and `start` would open it, until "
                              "`port rm` has succeeded");
}
