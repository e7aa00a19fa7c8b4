store_sources = files(
  'lifeline.c',
  'disk_activity.c', 'orders.c', 'output_log.c', 'quarantine.c', 'record.c', 'registry.c',
  'sockets.c')
store_sources += files('volumes.c')
store_needs = [events, workspace, dependency('threads')]
store = declare_dependency(include_directories: headers, dependencies: store_needs,
  link_with: static_library('store', store_sources, include_directories: headers,
    implicit_include_directories: false, dependencies: store_needs))
