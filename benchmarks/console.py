"""How long the console's pages take on a trained shop folder, which is copied first.

python benchmarks/console.py DIR
"""

import re
import shutil
import sys
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from fastapi.testclient import TestClient

from endcap.console.app import make_app

TARGET_MS, REPEATS = 200, 7


def main(folder: str) -> None:
    with (
        TemporaryDirectory() as scratch,
        TestClient(app := make_app(shutil.copytree(folder, f"{scratch}/shop"))) as http,
    ):
        shop = app.state.service.shop
        page = http.post("/console/sign-in", data={"key": app.state.service.keys.current("secret")}).text
        http.headers["X-CSRF-Token"] = re.findall(r'name="csrf" value="([^"]+)"', page)[0]
        user, item = shop.engine.data.users[0], shop.recommend()[0]
        word = item.title.split()[-1]
        calls = [
            *(("GET", path, {}) for path in ("", "/figures", "/rules", "/rules/edit", "/models", "/install")),
            *(("GET", path, {}) for path in ("/experiments", "/experiments/new")),
            ("GET", "/preview", {"user": user}),
            ("GET", "/preview", {"item": item.item_id, "placement": "similar"}),
            ("GET", "/preview/why", {"user": user, "product": item.item_id}),
            ("POST", "/preview/find", {"text": word, "purpose": "scene"}),
            ("POST", "/rules/values", {"field": "where", "where_attribute": "title", "where_value": word}),
            ("POST", "/rules/try", {"action": "boost", "where": f"title LIKE '%{word}%'"}),
        ]
        print(f"{len(shop.engine.shelf):,} products; the target is {TARGET_MS} ms")
        print(f"{'page':28}{'first ms':>10}{'median ms':>11}")
        for method, path, fields in calls:
            times, sent = [], {"params" if method == "GET" else "data": fields}
            for _ in range(REPEATS):
                start = perf_counter()
                http.request(method, f"/console{path}", follow_redirects=False, **sent).raise_for_status()
                times.append(1000 * (perf_counter() - start))
            print(
                f"{'/console' + path:28}{times[0]:10.0f}{median(times):11.0f}{'  over' * (median(times) > TARGET_MS)}"
            )


if __name__ == "__main__":
    main(sys.argv[1])
