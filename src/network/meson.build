network_sources = files(
  'access.c', 'budget.c', 'counter_report.c', 'denials.c', 'dial.c', 'dial_end.c', 'flows.c',
  'grants.c', 'host_socket.c', 'hosts.c', 'keep_alive.c', 'loopback.c', 'narrowing.c', 'network.c',
  'proxy.c', 'record_query.c', 'routes.c',
  'samples.c', 'unsent.c', 'inspection/imposed_values.c', 'inspection/inspection.c',
  'inspection/log.c', 'inspection/peer.c', 'inspection/secret_command.c',
  'inspection/secret_headers.c', 'inspection/secret_output.c', 'inspection/secrets.c',
  'inspection/setup.c', 'inspection/trust.c', 'tap/calls.c', 'tap/device.c')
network_needs = [frame, wire, jail, policy, events, dependency('threads')]
network = declare_dependency(include_directories: headers, dependencies: network_needs,
  link_with: static_library('network', network_sources, include_directories: headers,
    implicit_include_directories: false, dependencies: network_needs))
