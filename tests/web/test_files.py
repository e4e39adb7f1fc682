"""How the pages and client.js are served."""

import re

import pytest

from tests.support import node
from turngate.api.rest.static_files import join_modules

EXPORTS = 'console.log(JSON.stringify({...(await import("./joined.mjs"))}))'


@pytest.mark.parametrize("path", ["/", "/docs"])
async def test_pages_need_no_key_and_allow_nothing_inline_or_foreign(gateway, path):
    response = await gateway.request("GET", path, token=None)

    policy = dict(rule.split(maxsplit=1) for rule in response.headers["content-security-policy"].split(";"))
    assert (response.status_code, policy["default-src"]) == (200, "'none'")
    assert set(" ".join(policy.values()).split()) == {"'none'", "'self'", "data:", "blob:"}
    assert policy["script-src"] == "'self'"


async def test_the_client_is_one_module_that_any_origin_may_import_and_cache(gateway, tmp_path):
    response = await gateway.request("GET", "/client.js", token=None, headers={"Origin": "http://app.test"})

    assert response.headers["access-control-allow-origin"] == "*"
    (tmp_path / "alone.mjs").write_text(response.text)
    script = 'console.log(Object.keys(await import("./alone.mjs")).join())'
    exported = node.run("node", "--input-type=module", "--eval", script, cwd=tmp_path)
    assert exported.strip() == "Turngate,TurngateError,connect"
    for tag in (response.headers["etag"], response.headers["etag"].removeprefix("W/")):
        assert (await gateway.request("GET", "/client.js", headers={"If-None-Match": tag})).status_code == 304


async def test_the_console_is_one_module_beside_the_chat_element(gateway):
    script = (await gateway.request("GET", "/console/main.js", token=None)).text

    assert re.findall(r'^import .* from "(.*)"', script, re.MULTILINE) == ["../chat.js"]


@pytest.mark.parametrize("name", ["missing.js", "%2e%2e/client/socket.js", "%2e%2e/%2e%2e/version.py", ""])
async def test_only_the_consoles_own_files_are_served(gateway, name):
    assert (await gateway.request("GET", f"/console/{name}")).status_code == 404


def test_joined_modules_run_once_each_in_order_and_export_what_the_entry_does(tmp_path):
    sources = {
        "entry.js": 'import {\n  four,\n} from "./four.js";\nimport { two } from "./two.js";\n'
        "export const six = four + two;\nexport { two };\n",
        "four.js": 'import { two } from "./two.js";\nexport const four = two * two;\n',
        "two.js": "export const two = 2;\n",
    }
    for name, source in sources.items():
        (tmp_path / name).write_text(source)

    (tmp_path / "joined.mjs").write_text(join_modules(tmp_path / "entry.js"))

    exported = node.run("node", "--input-type=module", "--eval", EXPORTS, cwd=tmp_path)
    assert exported.strip() == '{"six":6,"two":2}'


@pytest.mark.parametrize(
    "line",
    [
        'import { a as b } from "./other.js";',
        'import * as other from "./other.js";',
        'import { a } from "a-package";',
        'export { a } from "./other.js";',
        "export default 1;",
    ],
)
def test_linkage_that_joining_would_break_is_refused(tmp_path, line):
    (tmp_path / "entry.js").write_text('import { a } from "./part.js";\n')
    (tmp_path / "part.js").write_text(line + "\n")

    with pytest.raises(ValueError, match=r"part\.js cannot be joined"):
        join_modules(tmp_path / "entry.js")
