name: people
from:
  inline:
    - {id: 1, name: Grace Brewster Hopper}
    - {id: 2, name: Ada King Lovelace}
    - {id: 4, name: Alan Turing}
steps:
  - thin: {by: .id, one_in: 2}
  - add:
      initials: initials(.name)
to: shelf://archive/people.jsonl
