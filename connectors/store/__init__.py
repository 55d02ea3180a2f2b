"""The workspace: its tables, caches, locks, catalog and disk space."""
