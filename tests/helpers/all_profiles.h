#pragma once

#include "jail/profiles_inspection.h"

static const struct jail_profile *const all_profiles[] = {
    &jail_gate, &jail_inspector, &jail_courier, &jail_unpacker, &jail_converter,
    &jail_vmm,  &jail_sqfstar,   &jail_git,     &jail_gpgv};
