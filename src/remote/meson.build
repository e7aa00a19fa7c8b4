remote_sources = files('key.c', 'message.c', 'splice.c', 'tunnel.c')
remote_needs = [http, base]
remote = declare_dependency(include_directories: headers, dependencies: remote_needs,
  link_with: static_library('remote', remote_sources, include_directories: headers,
    dependencies: remote_needs))
