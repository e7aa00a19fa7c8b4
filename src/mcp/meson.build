mcp_sources = files(
  'call.c', 'commands.c', 'files.c', 'roots.c', 'sandboxes.c', 'server.c', 'tools.c')
mcp_needs = [operations]
mcp = declare_dependency(include_directories: headers, dependencies: mcp_needs,
  link_with: static_library('mcp', mcp_sources, include_directories: headers,
    implicit_include_directories: false, dependencies: mcp_needs))
