import pytest

from endcap.errors import DataError
from endcap.readers import read


@pytest.fixture
def url(postgres):
    return postgres.url


def test_a_query_with_postgresqls_own_types(url, listed):
    query = """SELECT md5('a')::uuid AS customer_id, 9304419900318826417::numeric AS product_id,
        '2024-03-01 12:00+02'::timestamptz AS ordered_at, 4.50::numeric AS price WHERE 'a%' LIKE 'a%'"""
    assert listed(read(url, sql=query)) == [
        ("0cc175b9-c0f1-b6a8-31c3-99e269772661", "9304419900318826417", "purchase", "2024-03-01 10:00:00")
    ]


def test_a_session_is_read_only_and_its_errors_hide_the_password(url):
    query = "SELECT 'u' AS user_id, current_setting('transaction_read_only') AS item_id"
    assert read(url, sql=query).items.names == ["on"]
    with pytest.raises(DataError, match="missing") as error:
        read(url, sql="SELECT * FROM missing")
    assert "hunter2" not in str(error.value)
