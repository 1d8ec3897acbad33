name: Version 1
from:
  stream: events
  schema: {n: long, at: timestamp}
steps:
  - time_window: {time: .at, size: 1m, fields: {members: list(.n)}}
to:
  - stream: windows
  - {path: out, format: jsonl, roll_every: 1h}
