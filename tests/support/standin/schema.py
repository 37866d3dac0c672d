"""Requests held against GitHub's own API description, where a copy lies beside the checkout."""

import functools
import json
import re

from tests.support.programs import SHARED

DESCRIPTION = SHARED / "github" / "openapi.json"


@functools.cache
def _description():
    def as_json_schema(node):
        if node.get("nullable") is True and "type" in node:
            node["type"] = [node["type"], "null"]
        # GitHub ignores a misspelt key. We want to hear of it.
        if node.get("type") == "object" and "properties" in node:
            node.setdefault("additionalProperties", False)
        return node

    return json.loads(DESCRIPTION.read_bytes(), object_hook=as_json_schema)


@functools.cache
def _operations():
    return [
        (method.upper(), re.compile(re.sub(r"\{\w+\}", "[^/]+", path)), operation)
        for path, methods in _description()["paths"].items()
        for method, operation in methods.items()
    ]


def violation(method, path, query, body):
    """What is wrong with the request, if the description covers it."""
    if not DESCRIPTION.exists():
        return None
    import jsonschema

    components = _description()["components"]
    operation = next((o for m, p, o in _operations() if m == method and p.fullmatch(path)), None)
    if operation is None:
        return None
    parameters = [
        components["parameters"][p["$ref"].rpartition("/")[2]] if "$ref" in p else p
        for p in operation.get("parameters", [])
    ]
    allowed = {p["name"]: p["schema"] for p in parameters if p["in"] == "query"}
    for name, value in query.items():
        if name not in allowed or value not in allowed[name].get("enum", [value]):
            return f"the query cannot have {name}={value}"
    if "requestBody" not in operation:
        return None if body is None else "it takes no body"
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    validator = jsonschema.Draft4Validator(schema | {"components": components})
    error = jsonschema.exceptions.best_match(validator.iter_errors(body or {}))
    return error and f"{error.json_path}: {error.message[:200]}"
