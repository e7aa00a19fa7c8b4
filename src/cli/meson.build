cli_sources = request_sources + files(
  'advisories.c', 'agent.c', 'allow.c', 'audit.c', 'audit_options.c', 'capture.c', 'cp.c',
  'diff.c', 'doctor.c', 'doctor_trial.c', 'events.c', 'evidence.c', 'fleet.c', 'fleet_helper.c',
  'gate.c',
  'gate_check.c', 'image.c', 'kernel.c', 'main.c', 'mcp.c', 'options.c', 'policy.c', 'port.c',
  'profile.c', 'ps.c', 'quarantine.c', 'report.c', 'run.c', 'serve.c', 'snapshot.c', 'stop.c',
  'sync.c', 'volume.c')
