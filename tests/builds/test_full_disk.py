"""A full disk is named as the cause, corrupts nothing, and needs no restart once it has room."""

import os
import shutil

import pytest
from sqlalchemy import text

from tests.support.pipelines import branch, project
from tests.support.postgres import on_postgres
from tests.support.service import until

NO_SPACE = "No space left on device"


@pytest.fixture
def data_disk(small_disk, tmp_path):
    return small_disk(tmp_path / "data")


def artifact(server, lease):
    [file] = server.get(f"/api/jobs/{lease.job}/files")["items"]
    return server.request("GET", f"/api/jobs/{lease.job}/files/{file['id']}").content


def test_under_sqlite(data_disk, server, repo):
    hub, data = project(server, repo), os.urandom(3 * 2**20)
    branch(repo)
    number = server.deliver(hub.open_pull("change")).number
    lease = server.scripted().take()
    with data_disk.full():
        refusals = [lease.upload("artifact", "a", data), lease.log(data[: 2**20])]
        assert [each.status_code for each in refusals] == [503, 503]
        assert NO_SPACE in refusals[0].text
        assert "disk is full" in refusals[1].text
        assert server.get(f"/api/jobs/{lease.job}/files")["items"] == []
    assert lease.upload("artifact", "a", data).is_success
    assert lease.log(b"whole").is_success
    assert lease.finish().is_success
    assert "passed" in server.final_comment(hub, number)
    assert artifact(server, lease) == data
    assert server.request("GET", f"/api/jobs/{lease.job}/log").text == "whole"
    with server.database.read() as session:
        assert session.scalar(text("PRAGMA integrity_check")) == "ok"


@on_postgres
def test_under_postgres(small_disk, postgres, server, repo, tmp_path):
    disk, data = small_disk(postgres.folder / tmp_path.name), os.urandom(3 * 2**20)
    shutil.chown(disk.path, postgres.user or os.getuid())
    with server.database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as admin:
        admin.execute(text(f"CREATE TABLESPACE small LOCATION '{disk.path}'"))
        admin.execute(text("ALTER TABLE file_chunks SET TABLESPACE small"))
    project(server, repo)
    server.post("/api/repos/acme/kernels/builds")
    lease = server.scripted().take()
    with disk.full():
        refusal = lease.upload("artifact", "a", data)
        assert (refusal.status_code, NO_SPACE in refusal.text) == (503, True)
    assert lease.upload("artifact", "a", data).is_success
    assert artifact(server, lease) == data
    with server.database.write() as session:  # the cluster outlives the disk
        session.execute(text("ALTER TABLE file_chunks SET TABLESPACE pg_default"))
    with server.database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as admin:
        admin.execute(text("DROP TABLESPACE small"))


@on_postgres
@pytest.mark.parametrize("has_a_mirror", [True, False])
def test_under_the_servers_mirrors(data_disk, server, repo, has_a_mirror):
    hub = project(server, repo)
    mirror = server.context.mirror(server.context.repo(1).url)
    if not has_a_mirror:
        shutil.rmtree(mirror.path)
    head = branch(repo, files={"large": os.urandom(2**20)})
    with data_disk.full():
        assert hub.open_pull("change").send(f"{server.url}/webhook").status_code == 202
        until(lambda: NO_SPACE in str(server.get("/api/deliveries")))
    assert server.scripted().take().head.commit == head
    mirror.run("fsck", "--strict")


def test_under_a_runner(small_disk, server, repo, tmp_path):
    disk = small_disk(tmp_path / "cache", megabytes=96)
    fill = f"test -e {tmp_path}/filled || cat /dev/zero > {disk.path}/ballast"
    project(server, repo, f'[jobs.test]\nsetup = "echo built > built"\nrun = "{fill}; cat built"')
    build = server.post("/api/repos/acme/kernels/builds")
    runner = server.start_runner()
    fault = until(lambda: [each["fault"] for each in server.get("/api/runners") if each["fault"]])
    assert fault == [f"the disk that holds {disk.path} is full"]
    [job] = server.jobs(build)
    [attempt] = server.get(f"/api/jobs/{job['id']}/attempts")["items"]
    assert (attempt["ending"], attempt["message"]) == ("infrastructure", fault[0])

    (tmp_path / "filled").touch()
    (disk.path / "ballast").unlink()
    assert server.concluded(build)["conclusion"] == "success"
    assert "Traceback" not in runner.log.read_text()


def test_under_an_idle_runner(small_disk, server, repo, tmp_path):
    disk = small_disk(tmp_path / "cache", megabytes=96)
    project(server, repo)
    runner = server.start_runner()
    server.concluded(server.post("/api/repos/acme/kernels/builds"))
    repo.commit({"large": os.urandom(2**20)})
    with disk.full():
        build = server.post("/api/repos/acme/kernels/builds")
        until(lambda: any(each["fault"] for each in server.get("/api/runners")))
    assert server.concluded(build)["conclusion"] == "success"
    assert "Traceback" not in runner.log.read_text()
