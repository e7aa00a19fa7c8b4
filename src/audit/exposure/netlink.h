/* Questions to the running kernel. None changes anything. */
#pragma once

#include "audit/values.h"

/* Each link of the calling thread's namespace: name, index, mtu, kind, master, lower, peer_space,
 * offload_header. NULL if the kernel would not say. */
json_t *netlink_links(void);
/* The index of the link with the best IPv4 default route, or 0. */
long netlink_default_link(void);
/* The number by which this thread's namespace knows another, or -1. */
long netlink_namespace_id(int namespace_fd);
/* -1 without the right to ask. */
long netlink_xfrm_policies(void);
/* Adds inode → peer's inode for each connected Unix socket. False if the kernel would not say. */
bool netlink_unix_peers(json_t *peers);
