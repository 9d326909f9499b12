"""The fault harness: real workers on a backlog, struck by a seeded plan, then audited."""
