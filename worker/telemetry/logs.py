"""One JSON object a line, for Tenon's own logs and its libraries' alike."""

import logging
import sys

import structlog
from structlog.typing import EventDict, Processor

from activities.clients.telemetry import tracing
from worker.errors import UserError


def configure_logs(level: str, paths: str) -> None:
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        _keep_trace,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True, key="time"),
    ]
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[*shared, structlog.stdlib.add_logger_name],
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.format_exc_info,
            structlog.processors.EventRenamer("message"),
            structlog.processors.JSONRenderer(),
        ],
    )
    handlers = [_handler(path.strip()) for path in paths.split(",") if path.strip()]
    for handler in handlers:
        handler.setFormatter(formatter)
    # Libraries stay at warnings even for `debug`: below that they print whole requests, tokens included.
    logging.basicConfig(handlers=handlers, level=logging.ERROR if level == "error" else logging.WARNING, force=True)
    logging.getLogger("tenon").setLevel(level.upper())
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("tenon"),
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def _keep_trace(_logger: object, _level: str, entry: EventDict) -> EventDict:
    """So that the trace ID on a line always leads somewhere."""
    tracing.keep()
    return entry


def _handler(path: str) -> logging.Handler:
    if path in ("stdout", "stderr"):
        return logging.StreamHandler(getattr(sys, path))
    try:
        return logging.FileHandler(path)
    except OSError as error:
        raise UserError(
            f"LOG_OUTPUT_PATHS: cannot write to {path} ({error.strerror}); use stdout or another file"
        ) from None
