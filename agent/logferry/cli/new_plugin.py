"""`logferry plugins new`."""

import re
from importlib import resources
from pathlib import Path
from string import Template

import click

from logferry.api.errors import Fatal
from logferry.config.registry import KINDS, Registry

_NAME = re.compile(r"[a-z][a-z0-9]*(?:[-_][a-z0-9]+)*")
MAX_NAME_LENGTH = 30


@click.command()
@click.argument("name")
@click.option("--kind", type=click.Choice(KINDS), default="transform", show_default=True)
def new(name: str, kind: str) -> None:
    """Write a working plugin package, with a test, to the folder logferry-NAME."""
    if not _NAME.fullmatch(name) or len(name) > MAX_NAME_LENGTH:
        raise click.BadParameter(
            f"use up to {MAX_NAME_LENGTH} lower-case letters, digits, - and _, as in geo-fence",
            param_hint="NAME",
        )
    words = re.split("[-_]", name)
    name, project = "_".join(words), "-".join(["logferry", *words])
    if name in ("native", "plugins"):
        raise click.BadParameter(f"logferry_{name} is a package of logferry itself", param_hint="NAME")
    if name in Registry().names(kind):
        raise click.BadParameter(f'a {kind} "{name}" is installed already', param_hint="NAME")
    values = {"name": name, "kind": kind, "project": project, "cls": "".join(map(str.title, [*words, kind]))}
    files = {
        "README.md": "package/README.md.in",
        "pyproject.toml": "package/pyproject.toml.in",
        f"logferry_{name}/__init__.py": f"{kind}/component.py.in",
        f"tests/test_{name}.py": f"{kind}/test.py.in",
    }
    try:
        Path(project).mkdir()
        for target, template in files.items():
            text = (resources.files("logferry.cli") / "templates" / template).read_text()
            path = Path(project, target)
            path.parent.mkdir(exist_ok=True)
            path.write_text(Template(text).substitute(values))
            click.echo(f"wrote {path}")
    except OSError as error:
        raise Fatal(f"cannot create {error.filename or project}: {error.strerror}") from None
    click.echo(f"To test it: pip install -e './{project}[test]' && pytest {project}")
