"""Drawings of the synthetic shop's products, one for each kind and colour."""

import tomllib
from functools import cache
from pathlib import Path

import polars as pl
from fastapi import APIRouter, Response

from endcap.service.errors import Refusal

router = APIRouter(include_in_schema=False)

# The product's colour, and that of the wall behind it.
PAINTS = {
    "cream": ("#efe3c8", "#d5c8b6"),
    "sage": ("#8fa888", "#e8eee2"),
    "navy": ("#33496f", "#e1e7f0"),
    "terracotta": ("#c4673f", "#f6e6da"),
    "charcoal": ("#484b50", "#e9e7e3"),
    "mustard": ("#dba52f", "#f8efd6"),
    "blush": ("#e2a5a0", "#f9ebe7"),
    "teal": ("#2f8082", "#ddeeeb"),
}
_MATERIALS = {
    "w": "#c99a62",
    "b": "#6b4630",
    "s": "#b4bac0",
    "p": "#fffbf2",
    "g": "#5c8a52",
    "y": "#f1bb45",
    "r": "#b5392f",
}


def with_pictures(products: pl.DataFrame) -> pl.DataFrame:
    kind = pl.col("kind").str.replace_all(" ", "-")
    return products.with_columns(image_url=pl.format("/pictures/{}/{}.svg", kind, "colour"))


@router.get("/pictures/{kind}/{colour}.svg")
async def picture(kind: str, colour: str) -> Response:
    if kind not in _drawings() or colour not in PAINTS:
        raise Refusal(404, "The synthetic shop has no such picture.")
    return Response(
        _drawn(kind, colour), media_type="image/svg+xml", headers={"Cache-Control": "max-age=3600"}
    )


@cache
def _drawings() -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name("drawings.toml").read_text(encoding="utf-8"))


def _drawn(kind: str, colour: str) -> str:
    main, wall = PAINTS[colour]
    inks = _MATERIALS | {"m": main, "d": _shade(main, 0, 0.25), "l": _shade(main, 255, 0.4)}
    style = "".join(f".{name}{{fill:{ink}}}.{name.upper()}{{stroke:{ink}}}" for name, ink in inks.items())
    return f"""<svg xmlns="http://www.w3.org/2000/svg" viewBox="9 9 182 182" fill="none" stroke-width="3"
 stroke-linecap="round" stroke-linejoin="round"><style>{style}.m{{fill:url(#lit)}}.h{{fill:#fff;opacity:.4}}</style>
<linearGradient id="lit"><stop stop-color="{_shade(main, 255, 0.08)}"/>
<stop offset=".25" stop-color="{_shade(main, 255, 0.17)}"/><stop offset=".6" stop-color="{main}"/>
<stop offset="1" stop-color="{_shade(main, 0, 0.17)}"/></linearGradient>
<radialGradient id="shadow"><stop stop-opacity=".3"/><stop offset="1" stop-opacity="0"/></radialGradient>
<path fill="{wall}" d="M0 0h200v200H0z"/><path fill="{_shade(wall, 0, 0.04)}" d="M0 144h200v56H0z"/>
<ellipse cx="104" cy="161" rx="66" ry="9" fill="url(#shadow)"/>{_drawings()[kind]}</svg>"""


def _shade(colour: str, towards: int, share: float) -> str:
    return "#" + bytes(round(part + (towards - part) * share) for part in bytes.fromhex(colour[1:])).hex()
