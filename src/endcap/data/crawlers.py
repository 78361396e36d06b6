"""Crawlers, known by their user agent. Imports and live traffic ask the same question here."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crawlerdetect import CrawlerDetect

_READ_CHARACTERS = 512  # longer than any real user agent, and it bounds the cost of a padded one
# The list also names general HTTP clients, which are what a shop's own app and server send events with.
_HTTP_CLIENT = re.compile(
    r"(?i)(okhttp|dart|axios|node|node-fetch|undici|curl|python-[a-z]+|python/\S+ aiohttp|go-http-client"
    r"|java|java-http-client|apache-httpclient|guzzlehttp|faraday v|ruby|postmanruntime)[/\w.() -]{0,40}"
)


def is_crawler(user_agent: str | None) -> bool:
    """Whether a user agent is a known or self-declared crawler's, by the list of the crawlerdetect package."""
    return bool(user_agent) and _is_listed(str(user_agent)[:_READ_CHARACTERS].strip())


@lru_cache(maxsize=4096)
def _is_listed(user_agent: str) -> bool:
    if _HTTP_CLIENT.fullmatch(user_agent) and not re.search(r"(?i)bot|crawl|spider", user_agent):
        return False
    return _detector().is_crawler(user_agent.replace("HeadlessChrome", "Chrome"))  # a shop's own tests


@cache
def _detector() -> "CrawlerDetect":
    from crawlerdetect import CrawlerDetect

    return CrawlerDetect()
