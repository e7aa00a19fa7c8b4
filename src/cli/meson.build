cli_sources = request_sources + files(
  'agent.c', 'profile.c',
  'advisories.c', 'allow.c', 'audit.c', 'audit_options.c', 'capture.c', 'cp.c', 'diff.c',
  'doctor.c', 'doctor_trial.c',
  'events.c', 'evidence.c', 'fleet.c', 'gate.c', 'gate_check.c', 'image.c', 'kernel.c', 'main.c',
  'port.c',
  'mcp.c', 'options.c', 'policy.c', 'ps.c', 'quarantine.c', 'report.c', 'run.c', 'stop.c',
  'sync.c', 'volume.c')
