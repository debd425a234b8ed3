"""Plumbing that every layer uses: errors, settings, records, atomic writes, the cache, retries and progress."""
