"""The state topic: its records, recovering from them, and managing them from outside."""
