"""Runs an async step on the transform's own thread, in one loop that lasts as long as the step."""

import asyncio
import inspect
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from typing import Any

import logferry


class EventLoop:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._loop = function, asyncio.new_event_loop()

    def call(self, argument: object) -> Any:
        return self._run(self._call(argument))

    def call_each(
        self, events: Iterable[logferry.Event], known: Mapping[int, Any], concurrency: int, deadline: float
    ) -> list[Any]:
        """Return each event's result or exception, in order. After `deadline` or a Retry, none is started.

        An event whose index has an outcome in `known` is called again only if that is a Retry.
        """
        outcomes: list[Any] = []
        numbered, has_stopped = enumerate(events), False

        async def work() -> None:
            nonlocal has_stopped
            while not has_stopped and (item := next(numbered, None)):
                index, event = item
                outcomes.append(known.get(index))
                if index in known and not isinstance(known[index], logferry.Retry):
                    continue
                try:
                    outcomes[index] = await self._call(event)
                except BaseException as error:  # SystemExit and CancelledError too
                    outcomes[index] = error
                    has_stopped |= isinstance(error, logferry.Retry | logferry.Fatal)
                has_stopped |= time.monotonic() > deadline

        async def work_together() -> None:
            await asyncio.wait([asyncio.create_task(work()) for _ in range(concurrency)])

        self._run(work_together())
        return outcomes

    def close(self) -> None:
        async def cancel_the_rest() -> None:
            if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in filter(None, tasks):
                    task.cancel()
                await asyncio.wait(filter(None, tasks), timeout=1)
            await self._loop.shutdown_asyncgens()

        self._run(cancel_the_rest())
        self._loop.close()

    async def _call(self, argument: object) -> Any:
        result = self._function(argument)
        if inspect.isasyncgen(result):
            return [event async for event in result]
        return await result if inspect.isawaitable(result) else result

    def _run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        task = self._loop.create_task(coroutine)
        while not task.done():
            # A SystemExit in any task also breaks out of the loop. What awaits that task still gets it.
            with suppress(SystemExit):
                self._loop.run_until_complete(task)
        return task.result()
