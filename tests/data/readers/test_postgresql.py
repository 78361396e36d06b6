import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from endcap.data.readers import read
from endcap.errors import DataError

pytest.importorskip("psycopg")
pytestmark = pytest.mark.skipif(not shutil.which("initdb"), reason="PostgreSQL is not installed")


@pytest.fixture(scope="module")
def url():
    """A server of the tests' own, on loopback."""
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(*command):
            subprocess.run(
                [*command, "-D", Path(folder, "data")],
                check=True,
                user=user,
                cwd=folder,
                stdout=subprocess.DEVNULL,
            )

        run("initdb", "--no-sync", "--auth=trust", "--username=shop")
        run("pg_ctl", "start", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k {folder}")
        yield f"postgresql://shop:hunter2@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop", "-m", "immediate")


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
