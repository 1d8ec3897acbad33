profiles:
  local:
    connections:
      archive:
        database: shelf.sqlite
