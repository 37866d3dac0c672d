"""In Chromium. The `page` fixture fails a test on any console error."""

import pytest

from tests.support.dashboard import HOSTILE, ROOT, Scene, timings
from tests.support.pipelines import fork, project

expect = pytest.importorskip("playwright.sync_api").expect


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def names(page):
    return page.locator("#comparison tbody th > button")


def test_from_what_got_slower_to_the_guilty_commit(server, repo, page):
    scene = Scene(server, repo)
    page.goto(server.url + ROOT)
    press(page, "Launch three kernels", "link")
    press(page, "Comparison", "link")
    expect(page.locator(".title").first).to_contain_text(scene.guilty[:7])
    expect(page.locator(".opened")).to_contain_text("kernels 80 µs, then host 49.9")
    expect(page.locator(".strip circle")).to_have_count(24)

    press(page, "History on the main branch", "link")
    expect(page.locator(".readout")).to_contain_text(f"Tidy {HOSTILE}")
    page.get_by_label("Log scale").check()
    page.get_by_label("Machine-independent trend").check()
    page.reload()
    expect(page.get_by_label("Log scale")).to_be_checked()
    page.locator(".u-over").click()  # the middle of three points
    expect(page.locator("h1")).to_have_text("Launch three kernels")

    page.go_back()
    expect(page.locator(".readout")).to_contain_text(scene.last[:7])
    page.locator(".chart").press("End")
    page.locator(".chart").press("ArrowLeft")
    expect(page.locator(".readout")).to_contain_text("◆ cupy 14.0 → 14.1 · ▲ step of +30%")
    page.locator(".chart").press("Home")
    expect(page.locator(".readout")).to_contain_text("⚑ v1.0")
    page.locator(".chart").press("Enter")
    expect(page.locator("h1")).to_have_text("Add a sort")

    page.goto(f"{server.url}{ROOT}/benchmarks")
    page.keyboard.press("/")
    page.keyboard.type("sort")
    expect(page.locator(".listing th[scope=row]")).to_have_text(["sort"])
    assert page.url.endswith("?find=sort")

    page.set_viewport_size({"width": 360, "height": 700})
    tabs = [f"{ROOT}{tab}" for tab in ("", "/tests", "/coverage")]
    for path in (*tabs, scene.series, "/builds/2", "/jobs/6/comparison", "/alerts/1", "/runners"):
        page.goto(server.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_each_action(server, repo, page):
    scene = Scene(server, repo, private=True)
    build = scene.pull_request()
    verdict = page.locator("section.verdict")
    page.goto(f"{server.url}/sign-in?next=/builds/{build['id']}")
    page.get_by_label("Token").fill(server.token("write"))
    press(page, "Sign in")
    page.get_by_label("Why it is intended").fill("Stable now")
    press(page, "Accept")
    expect(verdict).to_contain_text("Stable now")

    press(page, "Re-run")
    expect(verdict).to_contain_text("1 job pending")
    press(page, "Cancel")
    expect(page.locator("main")).to_contain_text("cancelled by write")
    press(page, "Re-run all")
    expect(verdict).to_contain_text("3 jobs pending")
    scene.work(build, {"array/sort": 1.2})
    expect(verdict).to_contain_text("1 benchmark regressed")  # with no reload

    press(page, "Bisect")
    expect(verdict).to_contain_text("Searching")
    scene.runner.take().finish(measurement=timings(**{"array/sort": 1.2}))
    expect(verdict).to_contain_text(f"first slow commit for array/sort is {build['head']}")

    page.goto(f"{server.url}/alerts/1")
    press(page, "Dismiss")
    expect(verdict).to_contain_text("Dismissed by write")

    head, delivery = fork(repo, scene.hub)
    server.deliver(delivery)
    page.goto(f"{server.url}/builds/{server.builds(head=head)[0]['id']}")
    press(page, f"Approve {head[:7]}")
    assert scene.runner.take().head.commit == head

    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("No repositories to show")


def test_a_log_opens_at_its_end_and_follows_the_job(server, repo, page):
    project(server, repo)
    server.post(f"/api{ROOT}/builds")
    lease = server.scripted().take()
    lines = "".join(f"line {number}\n" for number in range(30_000))
    start = f"--- Set up\n{lines}--- Quiet\nfolded\n--- Test\n\x1b[1;31m{HOSTILE}\x1b[0m\n1%\r"
    sent = f"{start}50% µ".encode()
    lease.log(sent[:-1])  # it stops in the middle of a character
    page.goto(f"{server.url}/jobs/{lease.job}")
    log = page.locator(".log")
    expect(log.get_by_text(HOSTILE)).to_have_css("color", "rgb(192, 39, 29)")
    expect(log.get_by_text(HOSTILE)).to_be_in_viewport()
    expect(log.get_by_text("folded")).to_be_hidden()
    assert "line 0\n" not in log.text_content()

    lease.log(sent + b"s\ndone\n")
    lease.finish()
    expect(page.locator("section.verdict")).to_contain_text("Passed")
    expect(log).to_contain_text("done")
    press(page, "Load earlier")
    expect(log).to_contain_text("Set up")
    assert log.text_content() == f"Set up{lines}Quietfolded\nTest{HOSTILE}\n50% µs\ndone\n"
    press(page, "Unfold all")
    expect(log.get_by_text("folded")).to_be_visible()
    assert server.request("GET", f"/jobs/{lease.job}/log.txt").content == sent + b"s\ndone\n"


def test_a_chart_zooms_and_a_long_table_loads_the_rest(history, page):
    commits = history.commits(12)
    history.fill(commits, **{f"kernel/{index}": 1000 + index for index in range(210)})
    url = f"{history.service.url}/series/{history.series('kernel/209')['series']['id']}"
    page.goto(url)
    box = page.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 2.5 / 12, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 8.5 / 12, box["y"] + 50, steps=3)
    page.mouse.up()
    expect(page).to_have_url(f"{url}?from={commits[2][:12]}&to={commits[8][:12]}")
    page.reload()
    page.locator(".readout a").click()
    expect(page.locator("h1")).to_have_text("Change 8")
    expect(page.locator("[aria-expanded=true]")).to_have_text("kernel/209")
    press(page, "Show more")
    expect(names(page)).to_have_count(210)


def test_the_file_that_bench_writes_needs_nothing_else(lockstep, repo, page, tmp_path):
    source = f"""
        from bench_suite import benchmark

        @benchmark("sum/{{size}}", size=[10, 100_000, {HOSTILE!r}])
        def total(xp, size):
            return xp.ones(size if isinstance(size, int) else 3000).sum
    """
    repo.commit({"benchmarks/sums.py": source})
    file = tmp_path / "comparison.html"
    done = lockstep("bench", "--alone", "--backend=cpu", "--html", file, cwd=repo.path)
    assert done.returncode == 0, done.stderr
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    press(page, "Current")
    expect(names(page).first).to_have_text("sum/100000")
    page.get_by_label("Filter benchmarks").fill("IMG")
    expect(names(page)).to_have_text([f"sum/{HOSTILE}"])
    names(page).click()
    expect(page.locator(".strip circle").first).to_be_visible()
    assert requests == [file.as_uri()]
