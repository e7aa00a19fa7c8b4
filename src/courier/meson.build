courier_sources = files(
  'body_filter.c', 'byte_range.c', 'conversation.c', 'mask.c', 'overrides.c', 'placeholders.c',
  'reply.c', 'request.c', 'server.c', 'vault.c')
courier_needs = [http, policy]
courier = declare_dependency(include_directories: headers, dependencies: courier_needs,
  link_with: static_library('courier', courier_sources, include_directories: headers,
    dependencies: courier_needs))
