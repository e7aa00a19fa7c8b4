/* Whether a request may go, and what is sent in its place. */
#pragma once

#include "courier/conversation.h"
#include "courier/overrides.h"
#include "courier/placeholders.h"

struct outgoing_request {
    struct http_message head;
    struct buffer fields;
    char authority[NAME_SIZE + 8];
    struct overrides overrides;
    struct placeholders placeholders;

    /* If it may not. */
    enum request_refusal refusal;
    const char *judged_method, *judged_target;
    struct error why;
};

/* Notes in `exchange` what its reply will need. Free `out->fields` in any case. */
MUST_CHECK bool request_prepare(const struct conversation *conversation,
                                const struct http_message *head, struct exchange *exchange,
                                struct outgoing_request *out);
