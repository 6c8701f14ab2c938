"""Usage: run.py TARGET SECONDS FOLDER. The corpus and any finding go in the folder."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["logferry", "logferry_plugins"]):
    from targets import TARGETS

name, seconds, folder = sys.argv[1:]
target, seeds = TARGETS[name]
corpus = Path(folder, name)
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds):
    (corpus / f"seed-{number}").write_bytes(seed)
limits = [
    f"-max_total_time={seconds}",
    "-max_len=1024",
    "-len_control=20",
    "-detect_leaks=0",
    "-timeout=10",
    "-rss_limit_mb=4096",
]
atheris.Setup(
    [sys.argv[0], *limits, f"-artifact_prefix={corpus}-", "-print_final_stats=1", str(corpus)], target
)
atheris.Fuzz()
