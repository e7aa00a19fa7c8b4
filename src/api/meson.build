guest_programs = custom_target(input: files('../../data/guest/interpreter.py', '../../data/guest/copy.sh'),
  output: 'guest_programs.inc', capture: true, command: [embed_texts, '', '@INPUT@'])

api_sources = files(
  'behind_front.c', 'builder.c', 'calls.c', 'connection.c', 'egress.c', 'files.c', 'form.c',
  'forward.c', 'guest_programs.c', 'holdings.c', 'launcher.c', 'ledger.c', 'lifecycle.c',
  'listing.c', 'nodes_answer.c', 'ports.c', 'relay.c', 'routes.c', 'rpc.c', 'sandboxes.c',
  'scope.c', 'server.c', 'snapshots.c', 'templates.c', 'timekeeper.c')
api_needs = [operations, http, dependency('zlib')]
api = declare_dependency(include_directories: headers, dependencies: api_needs,
  link_with: static_library('api', api_sources, guest_programs, include_directories: headers,
    dependencies: api_needs))
