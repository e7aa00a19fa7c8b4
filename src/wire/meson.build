wire_sources = files(
  'call.c', 'channel.c', 'counters.c', 'gate_message.c', 'guest_message.c', 'http_message.c',
  'inspection_message.c', 'names.c', 'packet.c', 'public_prefix.c', 'selection.c', 'tree_pack.c',
  'tree_read.c', 'tree_unpack.c')
wire_needs = [base]
wire = declare_dependency(include_directories: headers, dependencies: wire_needs,
  link_with: static_library('wire', wire_sources, include_directories: headers,
    implicit_include_directories: false, dependencies: wire_needs))
