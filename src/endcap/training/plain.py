"""Results as JSON's types."""

from typing import Any

import orjson


def plain(result: Any) -> Any:
    """Dataclasses and named tuples become dicts, and whatever is not finite becomes None."""
    return orjson.loads(
        orjson.dumps(result, default=lambda each: each._asdict(), option=orjson.OPT_SERIALIZE_NUMPY)
    )
