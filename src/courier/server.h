/* One connection to a server: its socket, its TLS, and the conversation on it. */
#pragma once

#include "courier/conversation.h"
#include "http/bridge.h"

struct servers {
    struct courier courier;
    struct loop loop;
    SSL_CTX *tls;
    struct server *by_id[INSPECTED_CONNECTIONS_MAX];
};

void servers_prepare(struct servers *servers);
/* Adds the authorities in a PEM file to those that are trusted. Returns how many. */
size_t servers_trust(struct servers *servers, const struct buffer *pem);
/* INSPECTION_LINK, INSPECTION_UPSTREAM or INSPECTION_UNREACHABLE. Takes `*fd` if it has a use. */
void servers_take(struct servers *servers, const struct inspection_message *message, int *fd);
void servers_judge_again(struct servers *servers);
