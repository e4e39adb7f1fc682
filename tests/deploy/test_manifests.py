"""The Dockerfile, compose file and Kubernetes example, as far as they can be checked with no engine."""

import os
import re
import shutil
import subprocess

import pytest
import yaml

from tests.packaging.installed import ROOT, copy, environment, run
from tests.support.gateway import KEY
from tests.support.needs import need
from turngate.settings import Catalog, load_settings
from turngate.settings.known_providers import KNOWN_PROVIDERS


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Settings from a container's variables. `mounts` says where its folders are here."""

    def load(variables, mounts):
        monkeypatch.chdir(tmp_path)
        variables = {name: value for name, value in variables.items() if value is not None}
        for inside, here in mounts.items():
            variables = {name: value.replace(inside, str(here)) for name, value in variables.items()}
        monkeypatch.setattr(os, "environ", variables)
        return load_settings()

    return load


def compose(folder, *arguments):
    has_plugin = shutil.which("docker") and not subprocess.call(["docker", "compose", "version"])
    program = (
        ["docker", "compose"] if has_plugin else [need(shutil.which("docker-compose"), "no Docker Compose")]
    )
    return run(*program, *arguments, cwd=folder, env=environment()).stdout


def test_hadolint_finds_nothing_in_the_dockerfile():
    hadolint = need(shutil.which("hadolint"), "hadolint is not installed; `scripts/setup ci` adds it")
    assert run(hadolint, ROOT / "Dockerfile").stdout == ""


def test_the_build_context_holds_what_the_dockerfile_copies_and_no_more():
    copies = re.findall(r"^COPY (?!--from)(.*) \S+$", (ROOT / "Dockerfile").read_text(), re.M)
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule[0] == "!"} == {n.rstrip("/") for n in " ".join(copies).split()}


def test_compose_runs_one_node_on_loopback_by_default(tmp_path, load):
    services = yaml.safe_load(compose(copy(["compose.yaml"], tmp_path), "config"))["services"]
    (node,) = [service for service in services.values() if not service.get("profiles")]
    assert node["read_only"]
    assert all("127.0.0.1" in str(port) for port in node["ports"])
    assert load(node["environment"], {}).database_url is None


def test_compose_passes_on_every_known_key_and_reaches_the_hosts_ollama(tmp_path, load):
    keys = [known.key_variable for known in KNOWN_PROVIDERS.values() if known.key_variable]
    lines = [f"{name}={KEY}" for name in (*keys, "TURNGATE_AUTH__API_KEYS")]
    folder = copy(["compose.yaml"], tmp_path)
    (folder / ".env").write_text("\n".join([*lines, "TURNGATE_MODEL=ollama/small"]))
    node = yaml.safe_load(compose(folder, "config"))["services"]["turngate"]
    (folder / ".env").unlink()
    settings = load(node["environment"], {})
    assert (set(settings.providers), settings.model) == (set(KNOWN_PROVIDERS), "ollama/small")
    assert settings.auth.api_keys[0].get_secret_value() == KEY
    assert Catalog(settings).providers["ollama"].base_url == "http://host.docker.internal:11434/v1"
    assert "host-gateway" in str(node["extra_hosts"])


def test_the_cluster_profile_fits_its_secrets_and_the_nginx_config(tmp_path, load):
    copy(["compose.yaml", "docker/make-secrets.sh", "docker/nginx.conf"], tmp_path)
    secrets = tmp_path / "docker" / "secrets"
    run(tmp_path / "docker" / "make-secrets.sh")
    password = (secrets / "postgres_password").read_text()
    run(tmp_path / "docker" / "make-secrets.sh")
    assert (secrets / "postgres_password").read_text() == password
    assert (len(password), secrets.stat().st_mode & 0o777) == (64, 0o700)

    services = yaml.safe_load(compose(tmp_path, "--profile", "cluster", "config"))["services"]
    upstreams = re.findall(r"server ([\w-]+):(\d+)", (ROOT / "docker" / "nginx.conf").read_text())
    assert {name for name, _ in upstreams} == set(services["proxy"]["depends_on"])
    for name, port in upstreams:
        settings = load(services[name]["environment"], {"/run/secrets": secrets})
        assert (settings.node_url, settings.port) == (f"http://{name}:{port}", int(port))
        assert f":{password}@postgres/" in settings.database_url.get_secret_value()


def test_the_kubernetes_example_configures_a_node_and_gives_it_time_to_drain(tmp_path, load):
    documents = yaml.safe_load_all((ROOT / "docker" / "kubernetes.yaml").read_text())
    resources = {document["kind"]: document for document in documents}
    pod = resources["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    (tmp_path / "turngate.toml").write_text(resources["ConfigMap"]["data"]["turngate.toml"])
    for name, text in {"api_keys": KEY, "provider_key": "p", "database_url": "postgres://db/t"}.items():
        (tmp_path / name).write_text(text)
    variables = {entry["name"]: entry.get("value", "") for entry in container["env"]}
    (secrets,) = [mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == "secrets"]

    settings = load(variables, {secrets: tmp_path, "$(POD_IP)": "127.0.0.2"})
    assert settings.node_url == f"http://127.0.0.2:{container['ports'][0]['containerPort']}"
    assert settings.providers["main"].api_key.get_secret_value() == "p"
    pause = int(container["lifecycle"]["preStop"]["exec"]["command"][-1])
    assert pod["terminationGracePeriodSeconds"] > pause + settings.limits.drain_timeout
