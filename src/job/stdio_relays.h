/* The supervisor's standard descriptors, while a guest uses them. */
#pragma once

#include "base/error.h"
#include "wire/guest_message.h"

/* Whether standard output and standard error are one file, in which order matters. */
bool stdio_is_merged(void);
/* Our own messages go there, and not among the guest's standard error. */
void stdio_keep_messages_apart(int fd);
int stdio_messages_fd(void);
/* From now on say() cannot block. Block the signals that the loop handles first. */
MUST_CHECK bool stdio_relay_messages(struct error *error);
/* Unless `shown`, the guest's output is only logged, if that. */
MUST_CHECK bool stdio_attach_output(struct channel *channel, const struct job *job, bool shown,
                                    struct error *error);
/* For a job with a terminal, this puts ours in raw mode until stdio_await_output(). */
MUST_CHECK bool stdio_attach_input(struct channel *channel, const struct job *job,
                                   struct error *error);
struct window_size stdio_window_size(void);
/* Waits until the guest's output has been taken, or `interrupt_fd` is readable. False if it was
 * not all taken; a `timeout_ms` of -1 is no limit. Close the streams first. */
bool stdio_await_output(int interrupt_fd, int timeout_ms);
/* Whether any output was lost to a failed write. */
MUST_CHECK bool stdio_check(struct error *error);
/* The same wait, for our own messages. */
void stdio_await_messages(int interrupt_fd, int timeout_ms);
