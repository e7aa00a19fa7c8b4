/* Who may ask for what, and which function answers. */
#pragma once

#include "api/connection.h"
#include "api/lifecycle.h"

#define ENVD_VERSION "0.6.4" /* of E2B's own daemon, whose features the SDKs then use */

struct request {
    const struct server *server;
    struct connection *connection;
    const char *parameters[2]; /* what each * of its route stands for */
    json_t *body;              /* for the control plane's POST and PUT */
    struct sandbox sandbox;    /* where the route or the headers name one */
};

/* For a process of its own: serves CLIENT_FD until the client or an error ends that. */
int routes_serve_client(const void *server);
/* Whether the client speaks TLS, to us or to a proxy. */
bool request_is_secure(const struct request *request);

/* The control plane. Each answers the request unless it fails. */
typedef bool handler(struct request *request, struct error *error);
handler create_sandbox, describe_sandbox, kill_sandbox, set_timeout, connect_sandbox, pause_sandbox,
    set_network, send_metrics;
handler list_sandboxes, list_snapshots;
handler create_snapshot, fork_sandbox;
handler request_build, offer_upload, take_upload, start_build, report_build, find_alias,
    delete_template;

/* What a front does in their place. */
handler forward_by_id, forward_metrics, forward_kill, forward_creation, forward_build,
    forward_deletion;
MUST_CHECK bool forward_to_sandbox(struct request *request, const char *id, bool is_guests_port,
                                   struct error *error);

json_t *sandbox_handle(const struct server *server, const json_t *entry);
json_t *sandbox_detail(const struct server *server, const json_t *entry, bool runs);
/* The body's `timeout`. */
MUST_CHECK bool request_timeout(const struct request *request, uint64_t *timeout_ms,
                                struct error *error);

/* The data plane, for a sandbox that runs. Each always answers. */
void serve_rpc(struct request *request);
void serve_files(struct request *request);
void serve_interpreter(struct request *request);
void serve_port(struct request *request, uint16_t port);
/* For any of those, with ERROR_LOST. */
void reply_with_loss(struct connection *connection, const struct error *error);
/* Whether the URL's signature is that sandbox's. */
bool files_are_signed(const struct connection *connection, const json_t *entry);
