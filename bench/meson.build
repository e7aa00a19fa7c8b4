executable('stream', 'stream.c', link_args: '-static', pie: false,
  override_options: ['b_sanitize=none', 'b_pie=false'])
executable('frame-cost', 'frame_cost.c', dependencies: [gate, supervisor])
