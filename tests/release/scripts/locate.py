"""Import each dotted path given. Print, as JSON, what and where it is, or the error."""

import inspect
import json
import sys


def locate(path):
    module, _, name = path.rpartition(".")
    namespace = {}
    try:
        exec(f"from {module} import {name}", namespace)
    except ImportError as error:
        return {"kind": "missing", "error": str(error)}
    thing = namespace[name]
    if inspect.ismodule(thing):
        return {"kind": "module"}
    if inspect.isclass(thing) or inspect.isfunction(inspect.unwrap(thing)):
        return {"kind": "definition", "home": f"{thing.__module__}.{thing.__qualname__}"}
    return {"kind": "value"}


print(json.dumps({path: locate(path) for path in sys.argv[1:]}))
