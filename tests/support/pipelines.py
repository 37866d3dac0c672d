"""Short ways to set up what most tests of builds begin with."""

ONE_JOB = '[jobs.test]\nrun = "true"\n'
BENCH = '[jobs.bench]\nbenchmarks = "benchmarks"\n'


def project(server, repo, config=ONE_JOB, **settings):
    """Commits the configuration to main and adds the repository. Returns the stand-in's hub."""
    repo.commit({"lockstep.toml": config})
    return server.add(repo, **settings)


def branch(repo, name="change", files=None, message="Change", start="main"):
    """Commits to a new branch, and returns the commit. The working tree stays on it."""
    repo.git("switch", "--quiet", "--create", name, start)
    return repo.commit(files or {f"{name}.txt": name}, message)


def fork(repo, hub, files=None, **options):
    """Opens a pull request whose commit no branch holds. Returns the commit and the delivery."""
    head = branch(repo, "theirs", files)
    delivery = hub.open_pull("theirs", fork=True, **options)
    repo.git("switch", "--quiet", "main")
    repo.git("branch", "--delete", "--force", "theirs")
    return head, delivery


def junit(**outcomes):
    """A report in which each named test passed, or failed with the given message."""
    cases = (
        f'<testcase name="{name}">{f"<failure>{message}</failure>" if message else ""}</testcase>'
        for name, message in outcomes.items()
    )
    return f"<testsuite>{''.join(cases)}</testsuite>".encode()


def states(server, build):
    return {job["label"]: job["state"] for job in server.report(build)["jobs"]}
