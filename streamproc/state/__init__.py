"""Stored pipelines: migrating them from earlier versions, and resetting or merging them."""
