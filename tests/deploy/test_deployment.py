"""No container is started. The commands and variables that Compose would use run as processes."""

import json
import os
import re
import subprocess
from contextlib import ExitStack

import httpx
import pytest

from service.settings.runner import RunnerSettings
from service.settings.server import ServerSettings
from tests.support.programs import LOCKSTEP, ROOT, need


def compose(**variables):
    options = ["--env-file", os.devnull, "--profile", "gpu", "config", "--format", "json"]
    command, env = [need("docker-compose"), *options], {"PATH": os.defpath, **variables}
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


def services(**variables):
    done = compose(POSTGRES_PASSWORD="p@ss/word", **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def image_variables(target):
    stages = (ROOT / "Dockerfile").read_text().split("\nFROM ")
    (stage,) = (each for each in stages if each.startswith(f"base AS {target}\n"))
    return dict(pair.split("=") for pair in re.search(r"^ENV (.+)", stage, re.M)[1].split())


def test_there_is_no_default_secret_and_nothing_is_exposed():
    assert "POSTGRES_PASSWORD is missing" in compose().stderr
    found = services()
    for name, service in found.items():
        secrets = [v for k, v in service["environment"].items() if re.search("SECRET|TOKEN|KEY", k)]
        assert not any(secrets)
        published = [port["host_ip"] for port in service.get("ports", [])]
        assert published == (["127.0.0.1"] if name == "server" else [])
    assert found["runner"]["networks"].keys().isdisjoint(found["postgres"]["networks"])
    assert found["runner"]["profiles"] == ["gpu"]


@pytest.mark.parametrize(
    ("name", "settings"), [("server", ServerSettings), ("runner", RunnerSettings)]
)
def test_every_variable_is_a_setting(name, settings):
    unit = next(ROOT.glob(f"deploy/lockstep-{name}*.service")).read_text()
    given = " ".join([*services()[name]["environment"], *image_variables(name), unit])
    assert set(re.findall(r"LOCKSTEP_(\w+)", given)) <= set(map(str.upper, settings.model_fields))


def test_the_services_build_a_commit(postgres, repo, lockstep, user_env, tmp_path, bubblewrap):
    repo.commit({"lockstep.toml": "[jobs.test]\nrun = 'true'\n"})
    # Only addresses and folders differ from those in the containers.
    here = {
        "LOCKSTEP_DATABASE_URL": postgres.new_database(),
        "LOCKSTEP_DATA_DIR": str(tmp_path / "data"),
        "LOCKSTEP_CACHE_DIR": str(tmp_path / "cache"),
        "LOCKSTEP_HOST": "127.0.0.1",
    }

    def variables(service):
        given = image_variables(service["build"]["target"]) | service["environment"]
        return {name: here.get(name, value) for name, value in given.items()}

    with ExitStack() as stack:

        def start(service):
            env = user_env | variables(service) | {"LOCKSTEP_PORT": "0", "CUDA_VISIBLE_DEVICES": ""}
            command = [*LOCKSTEP, *service["command"]]
            process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        def on_server(*arguments, **env):
            done = lockstep(*arguments, env=variables(server) | env)
            assert done.returncode == 0, done.stderr
            return done.stdout.strip()

        server = services()["server"]
        url = here["LOCKSTEP_URL"] = start(server).stdout.readline().split()[-1]
        assert httpx.post(f"{url}/webhook", json={}, trust_env=False).is_error
        on_server("repo", "add", "acme/kernels", "--url", repo.path)
        token = on_server("token", "create", "compose", "--scope", "runner")
        start(services(LOCKSTEP_RUNNER_TOKEN=token)["runner"])
        access = {"LOCKSTEP_TOKEN": on_server("token", "create", "--scope", "write")}
        assert "passed" in on_server("submit", "acme/kernels", LOCKSTEP_URL=url, **access)


def test_systemd_accepts_the_units(tmp_path):
    for unit in ROOT.glob("deploy/*.service"):
        text = unit.read_text().replace("/opt/lockstep/bin/lockstep", LOCKSTEP[0])
        (tmp_path / unit.name).write_text(text)
    units = [tmp_path / "lockstep-server.service", tmp_path / "lockstep-runner@gpu.service"]
    command = [need("systemd-analyze"), "verify", *units]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "lockstep" in done.stderr) == (0, False), done.stderr
