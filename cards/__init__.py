"""The place for cards, reports and Hub publishing. It has no modules yet."""
