/* A note beside a template that keeps failing, so that runs stop paying for the attempt. */
#pragma once

#include "base/error.h"

enum {
    TEMPLATE_FAILURES_MAX = 2, /* in a row; one may be bad luck */
    TEMPLATE_PAUSE_SECONDS = 24 * 60 * 60
};

/* Each takes the template's path. */
void template_failures_add(const char *template, unsigned count, const char *reason);
void template_failures_clear(const char *template);
bool template_is_given_up(const char *template);

/* Whether any template is given up at present, and why. */
bool templates_given_up(struct error *why);
void templates_try_again(void);
