import ast
import functools
import inspect
import sys
import traceback
import types
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import logferry
from logferry import Event, Option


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

    def plan(self, plan: logferry.Plan) -> None:
        module = types.ModuleType(f"logferry_file_{self.file}")
        module.__file__ = str(self.file)
        # Send the file's print() to stderr, because a sink may be writing events to stdout.
        vars(module)["print"] = functools.partial(print, file=sys.stderr)
        # The dataclasses module looks up a class's module in sys.modules.
        sys.modules[module.__name__] = module
        try:
            tree = ast.parse(self.file.read_bytes(), self.file)
            exec(compile(tree, self.file, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            plan.give_up("file", self._explain(error))
        function = getattr(module, self.function, None)
        if not callable(function):
            names = ", ".join(node.name for node in tree.body if isinstance(node, ast.FunctionDef))
            advice = f'set function = "NAME" (it has {names})' if names else f"add def {self.function}(event)"
            plan.give_up("function", f"{self.file.name} has no function {self.function}; {advice}")
        if problem := self._problem_with(function, tree):
            plan.give_up("function", f"{self.function}() {problem}")
        self._call: Callable[[Event], Event | Iterable[Event] | None] = (
            functools.partial(function, **self.arguments) if self.arguments else function
        )

    def open(self, context: logferry.Context) -> None:
        self._own_context = context

    def apply(self, batch: logferry.Batch) -> logferry.Batch:
        def dead_letter(index: int, error: Exception) -> None:
            if isinstance(error, logferry.Fatal):
                raise error
            self._own_context.dead_letter(batch[index : index + 1], self._explain(error))

        return batch.map_events(self._call, dead_letter)

    def _problem_with(self, function: Callable[..., object], tree: ast.Module) -> str | None:
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            return "is async; make it a plain function"
        try:
            inspect.signature(function).bind({}, **self.arguments or {})
        except TypeError as error:
            return f"cannot be called with an event and the arguments: {error}"
        except ValueError:
            # A built-in function may have no signature to check.
            return None
        for node in tree.body:
            if isinstance(node, ast.FunctionDef) and node.name == self.function and not node.decorator_list:
                results = (n for n in ast.walk(node) if isinstance(n, ast.Return | ast.Yield | ast.YieldFrom))
                if not any(result.value for result in results):
                    return "returns nothing, which would drop every event; end it with `return event`"
        return None

    def _explain(self, error: BaseException) -> str:
        if "null bytes" in str(error) and isinstance(error, SyntaxError | ValueError):
            return f"{self.file.name} is not UTF-8; save it as UTF-8"
        if isinstance(error, ModuleNotFoundError) and self.file.with_name(f"{error.name}.py").exists():
            return f"{self.file.name} cannot import its neighbour {error.name}; install that, or use one file"
        if isinstance(error, SyntaxError) and error.filename == str(self.file):
            return f"{self.file.name}:{error.lineno}: {error.msg}"
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == str(self.file)]
        if not lines and isinstance(error, OSError):
            return f"cannot read {self.file}: {error.strerror}"
        return (
            self.file.name + "".join(f":{line}" for line in lines[-1:]) + f": {type(error).__name__}: {error}"
        )


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Python]
