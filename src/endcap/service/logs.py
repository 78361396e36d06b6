"""One JSON object a line, on standard error. No line holds an id, an address, a path or a body."""

import logging
import traceback
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

import orjson

logger = logging.getLogger("endcap.service")


def log(level: int, event: str, error: BaseException | None = None, **fields: object) -> None:
    logger.log(level, event, exc_info=error, extra={"fields": fields})


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage().strip(),
            "process": record.process,
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own text may quote what a shopper sent, so only its kind and place are kept.
            line["error"] = type(error).__name__
            line["stack"] = [
                f"{'/'.join(PurePath(frame.filename).parts[-2:])}:{frame.lineno} {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)
            ]
        return orjson.dumps(line, default=str).decode()


def configuration(level: str) -> dict[str, Any]:
    """Return the settings for `logging.config.dictConfig`. Libraries are heard only from warnings up."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": f"{__name__}.JsonLines"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {"endcap": {"level": level.upper()}},
    }
