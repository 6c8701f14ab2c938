"""A log that is written and rotated as a program and logrotate would, and knows what it was given."""

import gzip
import os
import re
import shutil

BANNER = "banner " + "=" * 3000


class RotatingLog:
    def __init__(self, path, *, tag, banner, dates):
        self.path, self.tag, self.has_banner, self.dates = path, tag, banner, dates
        self.written, self.unwritten_half = [], b""
        self.days = 0

    def write(self, count=1, width=0, half=False):
        lines = [f"{self.tag} {len(self.written) + n} {'x' * width}." for n in range(count)]
        data = self.unwritten_half + "".join(f"{line}\n" for line in lines).encode()
        if self.has_banner and not (self.path.exists() and self.path.stat().st_size):
            data = f"{BANNER}\n".encode() + data
            self.written.append(BANNER)
        self.written += lines
        data, self.unwritten_half = (data[:-3], data[-3:]) if half else (data, b"")
        self.append(data)

    def append(self, data):
        with self.path.open("ab") as file:
            file.write(data)

    def own_among(self, events):
        return [event["message"] for event in events if event["file"].startswith(str(self.path))]

    def rotate(self, how, compress):
        log = self.path
        self.append(self.unwritten_half)
        self.unwritten_half = b""
        older = list(log.parent.glob(f"{log.name}?*"))
        if compress:
            older = [path if path.suffix == ".gz" else gzip_in_place(path) for path in older]
        self.days += 1
        rotated = log.with_name(log.name + (f"-{20260100 + self.days}" if self.dates else ".1"))
        for path in [] if self.dates else sorted(older, key=lambda path: -int(path.name.split(".")[2])):
            path.rename(path.with_name(re.sub(r"\d+", lambda number: str(int(number[0]) + 1), path.name)))
        if how == "copytruncate":
            shutil.copy(log, rotated)
            os.truncate(log, 0)
        else:
            log.rename(rotated)
        if how == "create":
            log.touch()
        if compress == "now":
            gzip_in_place(rotated)


def gzip_in_place(path):
    archive, status = path.with_name(f"{path.name}.gz"), path.stat()
    archive.write_bytes(gzip.compress(path.read_bytes()))
    os.utime(archive, ns=(status.st_atime_ns, status.st_mtime_ns))
    path.unlink()
    return archive
