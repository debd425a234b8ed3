"""The place for crawlers. It has no modules yet."""
