operations_sources = files(
  'access_options.c', 'allow.c', 'apply.c', 'client.c', 'copy.c', 'diff.c', 'exec.c', 'launch.c',
  'ports.c',
  'option_values.c', 'option_writers.c', 'review.c', 'run.c', 'run_options.c', 'serve_git.c',
  'specification.c', 'specification_assumed.c', 'start.c', 'stop.c', 'sweep_images.c', 'sync.c')
operations_needs = [supervisor]
operations = declare_dependency(include_directories: headers, dependencies: operations_needs,
  link_with: static_library('operations', operations_sources, include_directories: headers,
    implicit_include_directories: false, dependencies: operations_needs))
