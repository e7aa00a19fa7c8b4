gate_sources = files(
  'gate.c', 'link/guest_memory.c', 'link/stand_in.c', 'link/stream.c',
  'link/vhost_user.c', 'link/virtio_net.c', 'link/virtqueue.c',
  'record_queue.c', 'throttle.c', 'uplink/arp.c', 'uplink/client_hello.c', 'uplink/dhcp.c',
  'uplink/dns.c', 'uplink/dns_records.c', 'uplink/flow.c', 'uplink/icmp.c',
  'uplink/neighbours.c', 'uplink/reassembly.c',
  'uplink/reply.c', 'uplink/sockets.c', 'uplink/tap.c',
  'uplink/tcp_input.c', 'uplink/tcp_output.c', 'uplink/tcp_read.c',
  'uplink/tcp_segment.c', 'uplink/tcp_write.c',
  'uplink/tls_guard.c', 'uplink/too_big.c', 'uplink/udp.c')
gate_needs = [frame, wire]
gate = declare_dependency(include_directories: headers, dependencies: gate_needs,
  link_with: static_library('gate', gate_sources, include_directories: headers,
    dependencies: gate_needs))
