recovery_sources = files(
  'isolation.c', 'kill.c', 'targets.c',
  'evidence/bundle.c', 'evidence/export.c', 'evidence/output_file.c', 'evidence/report.c',
  'evidence/summary.c', 'evidence/tar.c', 'evidence/verify.c')
recovery_needs = [supervisor, audit]
recovery = declare_dependency(include_directories: headers, dependencies: recovery_needs,
  link_with: static_library('recovery', recovery_sources, include_directories: headers,
    dependencies: recovery_needs))

fleet_sources = files(
  'fleet/agent.c', 'fleet/delivery.c', 'fleet/dispatch.c', 'fleet/isolate.c', 'fleet/main.c',
  'fleet/node_orders.c', 'fleet/nodes.c', 'fleet/nomad.c', 'fleet/nomad_settings.c',
  'fleet/request.c', 'fleet/status.c', 'fleet/task.c', '../base/http.c')
fleet_needs = [recovery, dependency('libcurl', version: '>=7.85')]

recovery_cli_sources = files('../cli/evidence.c', '../cli/fleet.c', '../cli/quarantine.c')
