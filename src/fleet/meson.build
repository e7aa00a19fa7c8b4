# The command line writes requests; the rest is bulkhead-fleet, which alone links libcurl.
request_sources = files('request.c')
fleet_sources = request_sources + files(
  'agent.c', 'api_verbs.c', 'delivery.c', 'dispatch.c', 'far_run.c', 'front.c', 'isolate.c',
  'jobs.c', 'listener.c', 'live_run.c', 'main.c', 'node_options.c', 'node_orders.c', 'nodes.c',
  'nomad.c', 'nomad_settings.c', 'placement.c', 'sandbox_verbs.c', 'stand_in.c', 'status.c',
  'task.c', '../base/http.c')
fleet_needs = [recovery, api, dependency('libcurl', version: '>=7.85')]
