import os
import shutil
from io import BytesIO

from endcap.console.uploads.files import Upload
from endcap.shop.privacy.erasure import erase
from endcap.store.folder import Folder

ORDERS = b"customer,product id,date\nC0001,A,2026-01-31\nada@example.com,B,2026-02-01\n"


def test_a_files_name_chooses_no_folder(tmp_path):
    upload = Upload(Folder(tmp_path))
    upload.add("events", [(name, BytesIO(ORDERS)) for name in ("../../a.csv", "..", "é.csv", "é.csv")])
    assert [path.parent for path in tmp_path.rglob("*") if path.is_file()] == [
        tmp_path / "uploads" / "events"
    ] * 4


def test_a_forgotten_upload_is_discarded(tmp_path):
    upload = Upload(Folder(tmp_path))
    upload.add("events", [("a.csv", BytesIO(ORDERS))])
    upload.read({"columns": {}})
    assert upload.review["events"] == 2
    os.utime(tmp_path / "uploads", (0, 0))
    upload.expire()
    assert not (tmp_path / "uploads").exists()


def test_an_erasure_discards_a_waiting_upload(plain_shop, tmp_path):
    folder = Folder(shutil.copytree(plain_shop, tmp_path / "shop"))
    Upload(folder).add("events", [("a.csv", BytesIO(ORDERS))])
    erase(folder.path, "C0001")
    assert not folder.uploads.exists()
