import fcntl
import os
import re
import stat
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import logferry

MAX_NAME_BYTES, MAX_PATH_BYTES = 255, 4000


class File(logferry.Sink, name="file"):
    """Append events to a file as NDJSON. The file may be rotated at any time."""

    path: Annotated[
        Path,
        logferry.Option(
            "The file's path. It may contain `{field}` placeholders. Missing files and directories are "
            "created."
        ),
    ]
    fallback: Annotated[
        Path | None, logferry.Option("The file for events whose fields do not give a valid `path`.")
    ] = None

    def plan(self, plan: logferry.Plan) -> None:
        def validate(path: str) -> None:
            if len(os.fsencode(path)) > MAX_PATH_BYTES or any(
                len(os.fsencode(name)) > MAX_NAME_BYTES for name in path.split("/")
            ):
                raise ValueError("its path would be too long")
            plan.refuse_loop("file", path)
            plan.refuse_loop("file", os.path.realpath(path))

        # Escape any braces in the config's folder, so that they are not read as {field} placeholders.
        folder = str(plan.config_dir)
        template = os.path.normpath(self.path).replace(
            folder, folder.replace("{", "{{").replace("}", "}}"), 1
        )
        fallback = os.path.normpath(self.fallback) if self.fallback else None
        self.route_by(
            plan.template(
                "path",
                template,
                _as_file_name,
                fallback=fallback,
                validate=validate,
                sample="\u2603",
                dialect=self.dialect,
            )
        )

    def send_to(self, address: str, batch: logferry.Batch) -> None:
        append(Path(address), batch.to_ndjson())


def _as_file_name(value: bytes) -> str:
    """Percent-encode a field's value, so that it cannot add a folder or name a hidden file."""
    return re.sub(
        r"^\.|[/%\x00-\x1f\x7f-\x9f\udc80-\udcff]",
        lambda found: quote(os.fsencode(found[0]), "").replace(".", "%2E"),
        os.fsdecode(value),
    )


def append(path: Path, lines: bytes) -> None:
    """Append and sync all of the lines. If that fails, truncate the partial write and raise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_CLOEXEC, 0o640)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise logferry.Retry(f'{path} is not a regular file (for standard output, use type = "stdout")')
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        size = os.fstat(descriptor).st_size
        if size and os.pread(descriptor, 1, size - 1) != b"\n":
            # A crash left the last line unfinished, so start a new one.
            lines = b"\n" + lines
        try:
            rest = memoryview(lines)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            os.fsync(descriptor)
        except OSError:
            os.ftruncate(descriptor, min(size, os.fstat(descriptor).st_size))
            raise
    finally:
        os.close(descriptor)


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [File]
