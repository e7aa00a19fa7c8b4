/* Following one VMM's descriptors. */
#pragma once

#include "audit/exposure/survey.h"

struct tracing {
    struct survey *survey;
    const char *pid;
    const json_t *process;
    json_t *vm;
    json_t *arguments; /* only searched: they can hold secrets */
};

void reaches(const struct tracing *tracing, const char *interface, bool surely);
json_t *new_path(const struct tracing *tracing);
/* True if the VMM's command line matches. */
bool mentions(const struct tracing *tracing, const char *pattern);
/* Behind a gate the tap still gets the guest's frames, but not its offload metadata. */
void trace_tap(const struct tracing *tracing, const char *pid, const json_t *tap, json_t *steps,
               bool behind_gate);
/* The network devices whose other end is a program and not the kernel. */
void trace_backends(const struct tracing *tracing);
