http_sources = files(
  'bridge.c', 'http1.c', 'http1_parse.c', 'http1_write.c', 'http2.c', 'http2_receive.c',
  'http2_send.c', 'transport.c')
http_needs = [wire, dependency('libnghttp2', version: '>=1.50'), dependency('libssl')]
http = declare_dependency(include_directories: headers, dependencies: http_needs,
  link_with: static_library('http', http_sources, include_directories: headers,
    dependencies: http_needs))
