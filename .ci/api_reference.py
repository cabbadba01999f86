"""Prints docs/api.md from the docstrings of the public names."""

import inspect
import pkgutil
import re

import vqmon

SECTIONS = {
    "In the app": [f"vqmon.{name}" for name in vqmon.__all__ if name.islower()],
    "Web apps": ["vqmon.middleware.ASGIMiddleware", "vqmon.middleware.WSGIMiddleware"],
    "Tests": ["vqmon.testing.capture", "vqmon.testing.Captured"],
    "Queries": ["vqmon_engine.query.rows", "vqmon_engine.query.dataframe"],
    "Your own detectors": [
        f"vqmon_engine.safety.{name}" for name in ("Detector", "Exchange", "Finding")
    ],
    "Errors": ["vqmon.VqmonError", "vqmon.SettingsError"],
}


def entry(path):
    """Fails if the docstring leaves an argument unexplained."""
    thing = pkgutil.resolve_name(path)
    text, _, listed = inspect.getdoc(thing).partition("\n\nArgs:\n")
    explained = dict(re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", listed, re.M))
    has_signature = inspect.isfunction(thing) or (
        "__init__" in vars(thing) and not getattr(thing, "_is_protocol", False)
    )
    parameters = inspect.signature(thing).parameters if has_signature else {}
    if list(parameters) != list(explained):
        raise ValueError(f"{path} takes {list(parameters)}, and explains {list(explained)}")
    lines = [f"### `{path}`", "", text, ""]
    if parameters:
        lines += ["| Argument | Default | Meaning |", "| --- | --- | --- |"]
        for name, one in parameters.items():
            shown = {one.VAR_KEYWORD: f"**{name}", one.KEYWORD_ONLY: f"{name}="}.get(one.kind, name)
            default = "" if one.default is one.empty else f"`{one.default!r}`"
            lines.append(f"| `{shown}` | {default} | {' '.join(explained[name].split())} |")
        lines.append("")
    return lines


def page():
    lines = [
        "# API reference",
        "",
        "`make generate` writes this page from the docstrings. Arguments that end in `=` are",
        "given by name. [Instrumenting](instrumenting.md) shows them in use, and",
        "[Delivery](delivery.md) how to write an exporter.",
        "",
    ]
    for title, paths in SECTIONS.items():
        lines += [f"## {title}", "", *(line for path in paths for line in entry(path))]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
