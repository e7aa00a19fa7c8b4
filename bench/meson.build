executable('stream', 'stream.c', link_args: '-static', pie: false,
  override_options: ['b_sanitize=none', 'b_pie=false'])
