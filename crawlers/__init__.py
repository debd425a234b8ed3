"""Crawlers, which build datasets from judges' submissions."""

from sagkit.crawlers.atcoder import AtCoder
from sagkit.crawlers.base import Crawler

__all__ = ["AtCoder", "Crawler"]
