from typing import ClassVar

import logferry


class Union(logferry.Transform, name="union"):
    """Merge several inputs. Inputs whose fields are known from the config must all have the same fields."""

    safe_to_repeat: ClassVar[bool] = True

    def plan(self, plan: logferry.Plan) -> None:
        plan.outputs[logferry.MAIN] = plan.input()
        fixed = {name: schema.fields for name, schema in plan.inputs().items() if schema.fields is not None}
        if len(set(fixed.values())) < 2:
            return
        shared = frozenset.intersection(*fixed.values())
        extras = {name: sorted(fields - shared) for name, fields in fixed.items() if fields != shared}
        differences = "; ".join(f'"{name}" has {", ".join(fields)}' for name, fields in extras.items())
        fix = f"`* | fields {', '.join(map(_spl_name, sorted(shared)))}`" if shared else "`eval` and `fields`"
        plan.report(
            "inputs",
            f"a union needs one schema, and these fields are not in every input: {differences}. "
            f"Put an spl transform with {fix} after {' and '.join(extras)}, "
            "or add the fields to the others with `eval`",
        )

    def apply(self, batch: logferry.Batch) -> logferry.Batch:
        return batch  # the engine has already merged the inputs


def _spl_name(field: str) -> str:
    """Quote a field's name for the pipeline language, if it needs quotes."""
    return field if field.isidentifier() else '"' + field.replace('"', '""') + '"'


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Union]
