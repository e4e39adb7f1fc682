"""client.js as a package: its types, its installation and its layout."""

import json
import shutil
from pathlib import Path

import turngate
from tests.support import node
from tests.web.pages import KEY

HERE = Path(__file__).parent
WEB = Path(turngate.__file__).parent / "web"


def test_the_source_agrees_with_its_declared_types():
    checked = node.run_package("tsc", "--project", HERE / "tsconfig.json", "--listFiles")
    assert str(WEB / "client" / "client.js") in checked


def test_the_ai_sdk_entry_agrees_with_its_types_and_the_sdks():
    checked = node.run_package("tsc", "--project", HERE / "tsconfig.ai-sdk.json", "--listFiles")
    assert str(WEB / "client" / "ai-sdk.js") in checked


def test_an_application_installs_it_from_its_folder_and_is_type_checked(tmp_path, gateway, provider):
    (tmp_path / "package.json").write_text('{"type": "module"}')
    node.install_client(tmp_path)
    shutil.copy(HERE / "application.ts", tmp_path)

    node.run_package("tsc", "--strict", "--noEmit", "--module", "nodenext", "application.ts", cwd=tmp_path)

    provider.reply("Hello, Node.")
    (tmp_path / "turn.js").write_text(f"""
        import {{ connect }} from "turngate";
        const session = await connect({json.dumps({"url": gateway.url, "token": KEY})});
        console.log((await session.send("Hello")).text);
        session.close();""")
    assert node.run("node", "--experimental-websocket", "turn.js", cwd=tmp_path) == "Hello, Node.\n"


def test_the_package_has_the_gateways_version():
    assert json.loads((WEB / "client" / "package.json").read_text())["version"] == turngate.__version__


def test_the_web_files_are_formatted():
    unformatted = node.run_package(
        "prettier", "--config", HERE / "prettier.json", "--list-different", "*/**/*.{js,ts,css,html}", cwd=WEB
    )
    assert unformatted == ""
