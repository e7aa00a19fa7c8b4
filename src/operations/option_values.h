/* The values of `run`'s options: how each kind is read, and how it is written to be read again. */
#pragma once

#include "base/options.h"
#include "base/text.h"

option_setter add_variable;            /* struct strings */
option_setter add_result;              /* the `wanted` of a struct results */
option_setter add_copied, add_brought; /* struct strings */
option_setter add_secret_choice;       /* struct strings */
option_setter add_port;                /* struct published_ports */
option_setter add_volume;              /* struct attached_volumes */
option_setter add_label;               /* json_t * */
option_setter set_accelerator;         /* enum accelerator */
option_setter set_user;                /* char[USER_SIZE] */
option_setter set_directory;           /* char[PATH_MAX], in the guest */
option_setter set_capacity;            /* uint64_t, of memory or a disk */
option_setter set_mtu;                 /* uint32_t */
option_setter set_name;                /* const char *, of a sandbox or a gate */
option_setter add_stored_rule;         /* struct policy */
option_setter set_placeholder;         /* struct secrets */
option_setter set_proxy_had_password;  /* struct proxy */

/* Adds the values that would set `field` as it is: none if it is not set. */
typedef void option_writer(const void *field, struct strings *values);

option_writer write_flag, write_text, write_characters, write_strings;
option_writer write_host_path; /* const char *, made absolute */
option_writer write_count, write_size, write_duration, write_accelerator;
option_writer write_ports, write_volumes, write_labels;
option_writer write_allows, write_denials;
option_writer write_stored_rules; /* both kinds, with where each is from */
option_writer write_secret_hosts, write_secret_headers, write_placeholders;
option_writer write_unmasked, write_name_range;
option_writer write_proxy;              /* without its credentials */
option_writer write_proxy_had_password; /* a flag */
