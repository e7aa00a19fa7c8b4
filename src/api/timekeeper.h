/* The process that ends or pauses each sandbox at its deadline. */
#pragma once

/* For child_spawn(). */
int timekeeper_run(const void *unused);
