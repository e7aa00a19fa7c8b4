inspector_sources = files('authority.c', 'guest.c', 'main.c')
