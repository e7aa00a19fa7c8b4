/* The guest's root file system as a tar, without the workspace and the kernel's own mounts. */
#pragma once

#include "base/error.h"

MUST_CHECK bool root_tar_write(int out, struct error *error);
