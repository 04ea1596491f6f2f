"""Prints coreset/__init__.pyi, in which each function's options are spelt out for editors and type checkers."""

import inspect
import re
import typing

import coreset

HEAD = '''"""Written by `make stub` from the option classes."""

from typing import Any, overload

from coreset.errors import CoresetError as CoresetError
from coreset.version import __version__ as __version__
'''


def stub():
    imports, definitions = set(), []
    for name in sorted(set(dir(coreset)) - {"CoresetError", "__version__"}):
        item = getattr(coreset, name)
        if inspect.isfunction(item) and hasattr(item, "__signature__"):
            definitions += definitions_of(item)
        else:
            imports.add(f"from {item.__module__} import {name} as {name}")
    text = "\n".join(definitions).replace("typing.Any", "Any")
    for module, name in set(re.findall(r"\b((?:coreset|collections|pathlib)[\w.]*)\.([A-Z]\w+)", text)):
        text = text.replace(f"{module}.{name}", name)
        if name not in dir(coreset):
            imports.add(f"from {module.removesuffix('._local')} import {name}")
    return "\n".join([HEAD, *sorted(imports), text])


def definitions_of(function):
    """One for each overload, with the options that the function itself shows."""
    options = [item for item in function.__signature__.parameters.values() if item.kind == item.KEYWORD_ONLY]
    for variant in typing.get_overloads(function) or [function]:
        signature = inspect.signature(variant)
        leading = [item for item in signature.parameters.values() if item.kind < item.KEYWORD_ONLY]
        decorator = "" if variant is function else "@overload\n"
        spelt = signature.replace(parameters=[*leading, *options])
        docstring = function.__doc__.replace("\n", "\n    ").replace("    \n", "\n")
        yield f'{decorator}def {function.__name__}{spelt}:\n    """{docstring}\n    """\n'


if __name__ == "__main__":
    print(stub())
