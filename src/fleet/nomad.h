/* Nomad's HTTP API, reached with the variables that the `nomad` command reads. */
#pragma once

#include "audit/values.h"

enum {
    NOMAD_TIMEOUT_MS = 30 * 1000,
    NOMAD_PATH_SIZE = 2048
};

struct nomad {
    char base[512];
    char socket_path[108]; /* for a unix:// address */
    char connect_to[600];  /* where to go, when the certificate has another name */
    char host_header[600]; /* likewise: a proxy in front of Nomad knows it by its address */
    bool is_local;
    char token_header[8 * KIB];
    struct buffer authorities;
    const char *address; /* as the user wrote it */
};

MUST_CHECK bool nomad_open(struct nomad *nomad, struct error *error);
void nomad_close(struct nomad *nomad);

/* A request is repeated while its failure may pass, so each must be safe to repeat. */
struct nomad_call {
    const char *method; /* NULL: POST if there is a body, and else GET */
    const json_t *body;
    const char *needs;   /* what the token must be allowed, for the message when it is not */
    uint64_t timeout_ms; /* for all attempts together; 0: NOMAD_TIMEOUT_MS */
    bool asks_node;      /* the server passes it on, and the node may be away for a moment */
    int interrupt;       /* if not 0, a descriptor that ends the attempts once it is readable */
    char path[NOMAD_PATH_SIZE];
    bool too_long;
    /* Of the response: */
    long status;
    uint64_t index;
    char next_token[512];
};

/* Sets the path to /v1/BEFORE/ID/AFTER, with `id` escaped. `after` may be NULL. */
void nomad_path(struct nomad_call *call, const char *before, const char *id, const char *after);
void nomad_parameter(struct nomad_call *call, const char *name, const char *value);
/* Nomad answers once there is something newer than `index`, or after `wait`; with 0, at once. */
void nomad_await_change(struct nomad_call *call, uint64_t index, const char *wait);

/* Nomad takes 100 connections from one address, so whoever waits long holds none, and asks less
 * often the longer it has waited. False if `interrupt`, which may be 0, became readable. */
bool nomad_pause(uint64_t waited_ms, uint64_t longest_ms, int interrupt);

/* NULL on failure. An empty response is JSON's null. */
json_t *nomad_ask(struct nomad *nomad, struct nomad_call *call, struct error *error);
MUST_CHECK bool nomad_tell(struct nomad *nomad, struct nomad_call *call, struct error *error);
/* Every page of a list. */
json_t *nomad_list(struct nomad *nomad, const struct nomad_call *call, struct error *error);
/* Replaces the contents of the regular file `fd` with a response of at most `limit` bytes. */
MUST_CHECK bool nomad_download(struct nomad *nomad, struct nomad_call *call, int fd, uint64_t limit,
                               struct error *error);
