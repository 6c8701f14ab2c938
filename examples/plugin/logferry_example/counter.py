import logferry


class Counter(logferry.Source, name="counter"):
    """Count, once a second."""

    def open(self, context: logferry.Context) -> None:
        self.context = context

    def run(self, feed: logferry.Feed) -> None:
        number = self.context.load().get("next", 0)
        while not feed.stopping:
            self.context.save("next", number + 1)
            feed.emit([{"message": f"tick number {number}"}])
            number += 1
            if feed.once:
                return
            feed.wait(1)
