"""Crawlers that build code translation datasets from accepted submissions to online judges."""

from sagkit.crawlers.atcoder import AtCoder
from sagkit.crawlers.base import Crawler

__all__ = ["AtCoder", "Crawler"]
