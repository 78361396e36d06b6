import pytest

from endcap.data.crawlers import is_crawler


@pytest.mark.parametrize(
    ("user_agent", "expected"),
    [
        ("Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", True),
        ("ExampleBot/2.1 (crawler)", True),
        ("facebookexternalhit/1.1", True),
        ("node-spider/1.0", True),
        ("Mozilla/5.0 (X11; Linux x86_64; rv:130.0) Gecko/20100101 Firefox/130.0", False),
        ("Mozilla/5.0 (Linux; Android 9; CUBOT X19) Chrome/80.0 Mobile Safari/537.36", False),
        ("Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 HeadlessChrome/140.0 Safari/537.36", False),
        ("okhttp/4.12.0", False),
        ("python-httpx/0.28.1", False),
        ("curl/8.5.0", False),
        ("", False),
        (None, False),
    ],
)
def test_crawlers_are_told_from_browsers_and_a_shops_own_clients(user_agent, expected):
    assert is_crawler(user_agent) is expected
