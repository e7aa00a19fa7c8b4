store_sources = files(
  'disk_activity.c', 'disk_chain.c', 'inheritance.c', 'lifeline.c', 'orders.c', 'output_log.c',
  'quarantine.c', 'record.c', 'registry.c', 'saved.c', 'sockets.c', 'volumes.c')
store_needs = [events, workspace, dependency('threads')]
store = declare_dependency(include_directories: headers, dependencies: store_needs,
  link_with: static_library('store', store_sources, include_directories: headers,
    implicit_include_directories: false, dependencies: store_needs))
