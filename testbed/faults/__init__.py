"""The fault harness: real workers or their brokers are struck, and the topics then audited."""
