"""What the Jan stand-in refuses, in Jan's words: params, content parts and host tool declarations."""

import base64
import hashlib
import re
import unicodedata

CAPS = {
    "mime_types": ["image/png", "image/jpeg", "image/gif", "image/webp"],
    "max_image_bytes": 5242880,
    "max_message_image_bytes": 10485760,
    "max_images": 8,
    "max_line_bytes": 16777216,
    "max_echo_bytes": 4096,
}
MAX_TOOLS = 128
SUBAGENT_TOOLS = ["dispatch_subagent", "message_subagent", "stop_subagent", "list_subagents"]
BUILTIN_TOOLS = [
    "read", "ls", "find", "grep", "write", "edit", "shell", "web_search", "web_fetch", "skill_list",
    "skill_read", "skill_write", "memory_list", "memory_read", "memory_write", "monitor",
]  # fmt: skip
RESERVED = {*BUILTIN_TOOLS, *SUBAGENT_TOOLS, "ask", "todo", "create_subagent", "await_subagent"}


class Refusal(Exception):
    def __init__(self, message, code=-32602, **data):
        self.error = {"code": code, "message": message, "data": data or None}


def check_shape(params, message, required, optional=None):
    """`required` and `optional` map each key to its type; only an optional `X | None` may be null."""
    types = {**required, **(optional or {})}
    fits = isinstance(params, dict) and required.keys() <= params.keys() <= types.keys()
    if not (fits and all(isinstance(value, types[key]) for key, value in params.items())):
        raise Refusal(message)


def check_parts(parts, label):
    if not parts:
        raise Refusal(f"'{label}' content is empty")
    sizes = []
    for part in parts:
        match part:
            case {"type": "text", "text": str()}:
                pass
            case {"type": "image_url", "image_url": {"url": str(url)}}:
                sizes.append(_image_size(url))
            case _:
                kind = part.get("type") if isinstance(part, dict) else part
                raise Refusal(f"unsupported content part '{kind}' (text, image_url)")
    if len(sizes) > CAPS["max_images"]:
        raise Refusal("message carries more than 8 images")
    if sum(sizes) > CAPS["max_message_image_bytes"]:
        raise Refusal(f"images total {sum(sizes)} bytes decoded, over the 10485760 byte cap")
    if not sizes and not text_of(parts).strip():
        raise Refusal(f"'{label}' content carries neither text nor an image")


def _image_size(url):
    found = re.fullmatch(r"data:(.*?);base64,(.*)", url, re.DOTALL)
    if not found:
        raise Refusal("image url must be a data: URL")
    if found[1] not in CAPS["mime_types"]:
        raise Refusal(f"unsupported image type '{found[1]}' ({', '.join(CAPS['mime_types'])})")
    try:
        size = len(base64.b64decode(found[2], validate=True))
    except ValueError:
        raise Refusal("image data is not base64") from None
    if size > CAPS["max_image_bytes"]:
        raise Refusal(f"image is {size} bytes decoded, over the 5242880 byte cap")
    return size


def text_of(content):
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part["type"] == "text")


def advertised_name(name):
    if re.fullmatch(r"[A-Za-z0-9_-]{1,58}", name) and "__" not in name:
        return f"host__{name}"
    stem = re.sub(r"[^A-Za-z0-9-]+", "_", name).strip("_") or "tool"
    return f"host__{stem[:49].rstrip('_')}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def declare(entries):
    """Return {declared name: {capability, spec}}, or refuse the whole set."""

    def refuse(message):
        raise Refusal(message, kind="invalid_tools")

    for position, entry in enumerate(entries):
        if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
            refuse(f"tools[{position}]: missing field `name`")
        if not isinstance(entry.get("description", ""), str):
            refuse(f"tools[{position}]: invalid type, expected a string")
        if entry.get("capability") not in (None, "read", "actuator"):
            refuse(
                f"tools[{position}]: unknown variant `{entry['capability']}`, expected `read` or `actuator`"
            )
    if len(entries) > MAX_TOOLS:
        refuse(f"{len(entries)} host tools declared, more than the 128 a run accepts")
    tools = {}
    for entry in entries:
        name, parameters = (
            entry["name"].strip(),
            entry.get("parameters", {"type": "object", "properties": {}}),
        )
        if not name:
            refuse("a host tool has an empty name")
        for key in entry.keys() - {"name", "description", "parameters", "capability"}:
            refuse(
                f"host tool '{name}' has an unknown field '{key}' (name, description, parameters, capability)"
            )
        if any(unicodedata.category(character) == "Cc" for character in name):
            refuse(f"host tool name {name!r} contains a control character")
        if name in RESERVED:
            refuse(f"host tool name '{name}' is reserved by a built-in tool")
        if name in tools:
            refuse(f"host tool name '{name}' is declared twice")
        if not isinstance(parameters, dict):
            refuse(f"host tool '{name}' parameters must be a JSON Schema object")
        description = entry.get("description", "").strip()
        spec = {"name": advertised_name(name), "description": description, "parameters": parameters}
        tools[name] = {"capability": entry.get("capability"), "spec": spec}
    return tools
