# Static, since it also runs in a guest that has no libc.
executable('traffic-client', 'traffic/client.c', 'traffic/kernel_stack.c', link_args: '-static',
  pie: false, override_options: ['b_sanitize=none', 'b_pie=false'])
executable('traffic-front-end', 'traffic/client.c', 'traffic/driver.c', 'traffic/own_stack.c',
  dependencies: [base, frame])
executable('traffic-server', 'traffic/server.c', dependencies: dependency('threads'))
executable('frame-cost', 'frame_cost.c', dependencies: [gate, supervisor])
executable('policy-cost', 'policy_cost.c', dependencies: policy)
