import ast
import functools
import inspect
import itertools
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import logferry
from logferry import Batch, Option
from logferry_plugins.transforms.python.modules import StepModules


class Python(logferry.Transform, name="python"):
    """Call a Python function on each event. It returns an event, several events, or None to drop it."""

    file: Annotated[
        Path,
        Option("The .py file. It is executed whenever the config is loaded, including by `logferry check`."),
    ]
    function: Annotated[str, Option("The name of the function to call.")] = "process"
    arguments: Annotated[
        dict[str, Any] | None, Option("Keyword arguments to pass to the function after the event.")
    ] = None
    concurrency: Annotated[
        int, Option("How many calls of an `async` function may run at once. Order is kept.", 1, 10_000)
    ] = 1
    batch: Annotated[bool, Option("Give the function a list of events, instead of one.")] = False

    @property
    def min_batch(self) -> int:
        return self.concurrency

    def plan(self, plan: logferry.Plan) -> None:
        modules = StepModules(self.file)
        weakref.finalize(self, modules.unload)
        self._files = set(map(str, modules.files()))
        for file in sorted(self._files):
            plan.depends_on(Path(file))
        try:
            tree = ast.parse(self.file.read_bytes(), self.file)
            module = modules.load()
        except (Exception, SystemExit) as error:
            plan.give_up("file", self._explain(error))
        defined = {n.name: n for n in tree.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)}
        function = getattr(module, self.function, None)
        if not callable(function):
            names = ", ".join(defined)
            advice = f'set function = "NAME" (it has {names})' if names else f"add def {self.function}(event)"
            plan.give_up("function", f"{self.file.name} has no function {self.function}; {advice}")
        self._function, self._definition = function, defined.get(self.function)
        self._is_async = any(
            inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
            for each in (function, inspect.unwrap(function), type(function).__call__)
        )
        self._takes_state = False
        self.safe_to_repeat = bool(getattr(module, "safe_to_repeat", False))  # type: ignore[misc]
        if problem := self._problem_with_arguments() or self._problem_with_result():
            plan.give_up("function", f"{self.function}() {problem}")
        if self.concurrency > 1 and (problem := self._problem_with_concurrency()):
            plan.give_up("concurrency", problem)

    def open(self, context: logferry.Context) -> None:
        self._own_context, self._loop = context, None
        self._put_back: deque[tuple[str, Any]] = deque()
        """The id and outcome of each event that was called and then put back, in order."""
        arguments = (self.arguments or {}) | ({"state": context.state} if self._takes_state else {})
        self._call: Callable[[Any], Any] = (
            functools.partial(self._function, **arguments) if arguments else self._function
        )
        if self._is_async:
            from logferry_plugins.transforms.python.event_loop import EventLoop  # asyncio is slow to import

            self._loop = EventLoop(self._call)
            self._call = self._loop.call

    def close(self) -> None:
        if self._loop:
            self._loop.close()

    def apply(self, batch: Batch) -> Batch:
        context = self._own_context
        if self.batch:
            return self._apply_to_list(batch)
        if not self._loop or self.concurrency == 1:
            return context.map_events(batch, self._call, self._explain)
        ids = batch.event_ids()
        known = dict(enumerate(self._take_outcomes(ids)))
        outcomes = self._loop.call_each(batch, known, self.concurrency, context.deadline)
        # From the first Retry on, the events wait. Those whose calls have ended must not be called again.
        ended = [*outcomes, *list(known.values())[len(outcomes) :]]
        first = next(
            (i for i, each in enumerate(outcomes) if isinstance(each, logferry.Retry)), len(outcomes)
        )
        self._put_back.extendleft(reversed(list(zip(ids, ended, strict=False))[first:]))
        in_order = iter(outcomes)

        def next_result(_: logferry.Event) -> Any:
            if isinstance(outcome := next(in_order), BaseException):
                raise outcome
            return outcome

        result = context.map_events(batch[: len(outcomes)], next_result, self._explain, until_deadline=False)
        context.put_back(batch[len(outcomes) :])
        return result

    def _take_outcomes(self, ids: list[str]) -> Iterator[Any]:
        """What was put back comes again first, in the same order, but perhaps in smaller batches."""
        for event_id in ids:
            if not self._put_back or self._put_back[0][0] != event_id:
                self._put_back.clear()
                return
            yield self._put_back.popleft()[1]

    def _apply_to_list(self, batch: Batch) -> Batch:
        events = list(batch)
        indexes = {id(event): index for index, event in enumerate(events)}
        try:
            result = self._call(events.copy())
            made = [result] if isinstance(result, Mapping) else list(() if result is None else result)
            # A dict that was given keeps its event's origin, the first time that it is returned.
            pairs = [(indexes.pop(id(event), None), event) for event in made]
            runs = itertools.groupby(pairs, key=lambda pair: pair[0] is None)
            return logferry.concat([self._batch_of(list(run), batch) for _, run in runs])
        except (logferry.Fatal, logferry.Retry):
            raise
        except BaseException as error:
            raise logferry.Reject(self._explain(error)) from error

    def _batch_of(self, pairs: list[tuple[int | None, Any]], given: Batch) -> Batch:
        """Make a batch of events that either all have an index in `given`, or are all new."""
        events, indexes = (event for _, event in pairs), [index for index, _ in pairs if index is not None]
        if not indexes:
            return Batch(events)
        return self._own_context.map_events(
            given.take(indexes), lambda _: next(events), self._explain, until_deadline=False
        )

    def _problem_with_arguments(self) -> str | None:
        arguments = self.arguments or {}
        try:
            signature = inspect.signature(self._function)
        except ValueError:  # a built-in function may have no signature to check
            return None
        self._takes_state = list(signature.parameters)[1:2] == ["state"] and "state" not in arguments
        try:
            signature.bind({}, **arguments, **{"state": {}} if self._takes_state else {})
        except TypeError as error:
            return f"cannot be called with an event and the arguments: {error}"
        return None

    def _problem_with_result(self) -> str | None:
        if not self._definition or self._definition.decorator_list:
            return None
        nodes = ast.walk(self._definition)
        if any(node.value for node in nodes if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom)):
            return None
        result = "events" if self.batch else "event"
        return f"returns nothing, which would drop every event; end it with `return {result}`"

    def _problem_with_concurrency(self) -> str | None:
        if not self._is_async:
            return f"only an async function runs concurrently; write `async def {self.function}`"
        if self._takes_state:
            return "a function that takes `state` gets one event at a time; remove one or the other"
        return (
            "with `batch = true` there is one call at a time; remove one or the other" if self.batch else None
        )

    def _explain(self, error: BaseException) -> str:
        if "null bytes" in str(error) and isinstance(error, SyntaxError | ValueError):
            return f"{self.file.name} is not UTF-8; save it as UTF-8"
        if isinstance(error, SyntaxError) and str(error.filename) in self._files:
            return f"{Path(str(error.filename)).name}:{error.lineno}: {error.msg}"
        places = [
            f"{Path(frame.f_code.co_filename).name}:{line}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename in self._files
        ]
        if places:
            return f"{places[-1]}: {type(error).__name__}: {error}"
        if isinstance(error, OSError) and error.filename == str(self.file):
            return f"cannot read {self.file}: {error.strerror}"
        # A bad result is found after the function has returned, so the nearest line is its first.
        line = f":{definition.lineno}" if (definition := getattr(self, "_definition", None)) else ""
        return f"{self.file.name}{line}: {type(error).__name__}: {error}"
