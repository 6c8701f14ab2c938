from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

import logferry
from logferry import Option, Problem
from logferry_plugins.sources.file.bodies import OpenBodies
from logferry_plugins.sources.file.globs import Globs
from logferry_plugins.sources.file.names import fields_of
from logferry_plugins.sources.file.scan import Scan
from logferry_plugins.sources.file.tailer import Tailer
from logferry_plugins.sources.framing import READ_SIZE, Framing, LineSource


class File(LineSource, name="file"):
    """Tail files through their rotations. Events have `message`, `file`, `host` and `timestamp`."""

    paths: Annotated[
        list[str], Option("The files, as globs: `*`, `?`, `[a-z]`, `{a,b}`, and `**` for any folders.")
    ]
    exclude: Annotated[
        tuple[str, ...],
        Option("Globs of files or folders never to read. One with no `/` matches a name anywhere."),
    ] = ()
    max_deleted_size: Annotated[
        logferry.Size | None,
        Option("Give up unread bytes of deleted files beyond this, to free their disk space.", min=0),
    ] = None

    def check(self) -> Iterator[Problem]:
        yield from super().check()
        if not self.paths:
            yield Problem("paths", 'it is empty; name some files, like ["/var/log/app/*.log"]')
        for option, patterns in (("paths", self.paths), ("exclude", self.exclude)):
            if any(not pattern or "\0" in pattern for pattern in patterns):
                yield Problem(option, "a glob cannot be empty or hold a NUL")

    def plan(self, plan: logferry.Plan) -> None:
        plan.reads("file", Globs(self.paths, self.exclude, plan.config_dir).may_read)
        from_path = () if self.format == "lines" else ("namespace", "pod", "container")
        plan.outputs[logferry.MAIN] = self.schema("file", *from_path)

    def sample(self, context: logferry.Context, data: bytes | None) -> logferry.Batch:
        if data is not None:
            return Framing(self).frame_sample(data, "sample", {"file": "sample"})
        parts, room = [], READ_SIZE
        for found in Scan(self._globs(context), context.log).files.values():
            if found.live and room > 0:
                with open(found.path, "rb") as file:
                    start = file.read(room)
                fields = fields_of(found.name, found.path, containers=self.format != "lines")
                parts.append(Framing(self).frame_sample(start, found.name, fields, whole=len(start) < room))
                room -= len(start)
        return logferry.concat(parts)

    def _globs(self, context: logferry.Context) -> Globs:
        return Globs(self.paths, self.exclude, context.config_dir, context.state_dir)

    def open(self, context: logferry.Context) -> None:
        self._context = context
        self._tailer: Tailer | None = None
        left = context.handover.pop(f"files of {context.name}", None)
        self._bodies = left if isinstance(left, OpenBodies) else OpenBodies()

    def close(self) -> None:
        self._context.handover[f"files of {self._context.name}"] = self._bodies

    def lag(self) -> int | None:
        return self._tailer.lag() if self._tailer else None

    def run(self, feed: logferry.Feed) -> None:
        tailer = self._tailer = Tailer(
            self._globs(self._context),
            Framing(self),
            self._context,
            feed,
            self._bodies,
            containers=self.format != "lines",
            max_deleted_size=self.max_deleted_size,
        )
        with closing(tailer):
            tailer.run()


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [File]
