/* What the guest gets of a server's reply. */
#pragma once

#include "courier/conversation.h"

/* Takes a HEAD, DATA or END, and passes it on. False if an echo in it could not be seen. */
MUST_CHECK bool reply_pass(struct conversation *conversation, struct exchange *exchange,
                           const struct http_message *message, struct error *why);
void reply_pause(struct conversation *conversation, struct exchange *exchange);
/* One of our own: a line of text. */
void reply_with_text(struct conversation *conversation, uint32_t stream, uint16_t status,
                     bool is_last, const char *method, const char *line);
void reply_tell(struct conversation *conversation, struct http_message message);
