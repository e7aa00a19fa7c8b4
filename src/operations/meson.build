profile_files = []
foreach name : ['claude', 'codex', 'gemini']
  profile_files += files('../../data/profiles' / name + '.profile')
endforeach
install_data(profile_files, install_dir: get_option('datadir') / 'bulkhead/profiles')
shipped_profiles = custom_target(input: profile_files, output: 'profiles.inc', capture: true,
  command: [embed_texts, '', '@INPUT@'])

operations_sources = files(
  'access_options.c', 'agent.c', 'allow.c', 'apply.c', 'client.c', 'clone.c', 'copy.c', 'diff.c',
  'exec.c', 'kept_setup.c', 'launch.c', 'narrow.c', 'on_node.c',
  'option_values.c', 'option_writers.c',
  'pause.c', 'ports.c', 'profile.c', 'profile_parse.c', 'review.c', 'run.c', 'run_options.c',
  'secret_choices.c', 'serve_git.c', 'snapshot.c', 'specification.c', 'specification_assumed.c',
  'start.c', 'state_copy.c', 'stop.c', 'sweep_images.c', 'sync.c', 'volume.c')
operations_needs = [supervisor, remote]
operations = declare_dependency(include_directories: headers, dependencies: operations_needs,
  link_with: static_library('operations', operations_sources, shipped_profiles,
    include_directories: headers, dependencies: operations_needs))
