/* A vhost-user front end and virtio-net driver with no VM. It sleeps until it is called, as a
 * guest's processor would, and takes whatever offloads the back end has. */
#pragma once

#include "base/bytes.h"

struct offloads {
    bool checksums, segmentation;
};

struct offloads driver_open(const char *socket_path);
/* Where to build the next record: zeros, but for what was built there before. */
uint8_t *driver_next_record(void);
void driver_send(size_t length);
/* Lets the back end know of all that was sent or given back. */
void driver_flush(void);
/* The next record, until the next call; or NULL. */
const uint8_t *driver_receive(void);
/* Flushes, and sleeps until there is a record. False if none came in that time. */
bool driver_wait(int milliseconds);
