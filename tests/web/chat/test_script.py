"""chat.js, as the gateway serves it and in the npm package."""

from tests.support import node

APPLICATION = """
import { TurngateChat } from "turngate/chat";
const chat: TurngateChat = document.createElement("turngate-chat");
chat.renderers = { paint: (call) => (call.status === "denied" ? "No." : null) };
chat.addEventListener("turngate-session", ({ detail }) => detail?.send("Hello"));
"""


async def test_it_is_small_and_open_to_any_origin(gateway):
    response = await gateway.request("GET", "/chat.js", token=None, headers={"Origin": "http://app.test"})

    assert response.headers["access-control-allow-origin"] == "*"
    minified = response.text.startswith("// Turngate's chat element.")
    assert minified, "the client or the element has changed: run `.venv/bin/python scripts/minify`"
    assert response.headers["content-encoding"] == "gzip"
    assert int(response.headers["content-length"]) < 40_000
    plain = await gateway.request("GET", "/chat.js", headers={"Accept-Encoding": "identity"})
    assert (plain.text, plain.headers.get("content-encoding")) == (response.text, None)


def test_an_application_type_checks_bundles_and_renders_it_on_a_server(tmp_path):
    (tmp_path / "package.json").write_text('{"type": "module"}')
    node.unpack_client(tmp_path)
    (tmp_path / "application.ts").write_text(APPLICATION)
    (tmp_path / "page.js").write_text('import "turngate/chat";')

    node.run_package("tsc", "--strict", "--noEmit", "--module", "nodenext", "application.ts", cwd=tmp_path)

    assert "customElements.define" in node.run_package("esbuild", "--bundle", "page.js", cwd=tmp_path)
    assert node.run("node", "page.js", cwd=tmp_path) == ""
