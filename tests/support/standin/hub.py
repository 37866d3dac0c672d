"""One repository on the stand-in: a real git repository, and what GitHub keeps beside it."""

import functools
import itertools
import subprocess
from pathlib import Path

from tests.support.standin.deliveries import Delivery, timestamp

ZEROS = "0" * 40
MAINTAINER = "maintainer"  # may write
VISITOR = "visitor"  # may not


def user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def atomic(method):
    @functools.wraps(method)
    def locked(self, *arguments, **options):
        with self.standin.lock:
            return method(self, *arguments, **options)

    return locked


class Hub:
    """Each thing that a person does changes the state, and returns its webhook delivery."""

    def __init__(self, standin, name, path, private, default_branch):
        self.standin, self.name, self.path = standin, name, Path(path).resolve()
        self.private, self.default_branch = private, default_branch
        self.permissions = {MAINTAINER: "write"}
        self.installation = next(standin.ids)  # None: the App is not installed here
        self.numbers = itertools.count(1)
        self.pulls, self.issues = {}, {}  # by number
        self.all_comments = {}  # by id
        self.statuses, self.check_runs, self.reactions = [], [], []
        self._announced = self.refs("refs/")

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit_of(self, revision):
        return self.git("rev-parse", "--verify", f"{revision}^{{commit}}")

    def refs(self, prefix):
        """Names after the prefix, and their commits."""
        lines = self.git("for-each-ref", "--format=%(refname) %(objectname) %(*objectname)", prefix)
        rows = [line.split() for line in lines.splitlines()]
        return {row[0].removeprefix(prefix): row[-1] for row in rows}

    def describe(self):
        page = f"{self.standin.url}/{self.name}"
        return {
            "full_name": self.name,
            "private": self.private,
            "default_branch": self.default_branch,
            "html_url": page,
            # Over HTTP a clone needs a token, as it should; by path it is quicker.
            "clone_url": f"{page}.git" if self.private else self.path.as_uri(),
        }

    @atomic
    def comments(self, number):
        """What Lockstep has written in a pull request or an issue, oldest first."""
        ours = (self.standin.login, self.standin.app_login)
        return [c["body"] for c in self.thread(number) if c["user"]["login"] in ours]

    def thread(self, number):
        return [c for c in self.all_comments.values() if c["number"] == number]

    @atomic
    def checks(self, sha):
        """The latest state of each status or check run on a commit, by name."""
        statuses = {s["context"]: s["state"] for s in self.statuses if s["sha"] == sha}
        runs = (run for run in self.check_runs if run["head_sha"] == sha)
        return statuses | {run["name"]: run["conclusion"] or run["status"] for run in runs}

    def add_comment(self, number, body, login):
        comment_id, now = next(self.standin.ids), timestamp()
        thread = f"{'pull' if number in self.pulls else 'issues'}/{number}"
        self.all_comments[comment_id] = {
            "id": comment_id,
            "number": number,
            "body": body,
            "user": user(login),
            "html_url": f"{self.standin.url}/{self.name}/{thread}#issuecomment-{comment_id}",
            "created_at": now,
            "updated_at": now,
        }
        return self.all_comments[comment_id]

    def add_issue(self, title, body, login):
        number = next(self.numbers)
        issue = {"number": number, "title": title, "body": body, "user": user(login)}
        self.issues[number] = issue | {"state": "open"}
        return self.issues[number]

    def as_issue(self, number):
        """GitHub lists pull requests among the issues."""
        if number in self.issues:
            return self.issues[number]
        keys = ("number", "title", "body", "user", "state")
        return {key: self.pulls[number][key] for key in keys} | {"pull_request": {}}

    def delivery(self, event, sender=MAINTAINER, **payload):
        common = {"repository": self.describe(), "sender": user(sender)}
        return Delivery(self.standin, event, payload | common)

    def ping(self):
        return self.delivery("ping", zen="Measure twice.")

    @atomic
    def push(self, ref="main", sender=MAINTAINER):
        """Announces where a branch, or "refs/tags/NAME", now is in git, or that it is gone."""
        ref = ref if ref.startswith("refs/") else f"refs/heads/{ref}"
        name = ref.removeprefix("refs/")
        before, commit = self._announced.get(name), self.refs("refs/").get(name)
        self._announced[name] = commit
        return self.delivery(
            "push",
            sender,
            ref=ref,
            before=before or ZEROS,
            after=self.git("rev-parse", ref) if commit else ZEROS,
            created=not before,
            deleted=not commit,
            head_commit={"id": commit} if commit else None,
        )

    @atomic
    def open_pull(self, branch, base=None, fork=False, draft=False, sender=None, title="A change"):
        """A fork's branch is kept in the same git repository, and only said to be elsewhere."""
        sender = sender or (VISITOR if fork else MAINTAINER)
        number, base = next(self.numbers), base or self.default_branch
        source = f"{sender}/{self.name.partition('/')[2]}" if fork else self.name
        self.pulls[number] = {
            "number": number,
            "title": title,
            "body": None,
            "user": user(sender),
            "state": "open",
            "draft": draft,
            "head": {"ref": branch, "repo": {"full_name": source}},
            "base": {"ref": base, "sha": self.commit_of(base), "repo": {"full_name": self.name}},
            "merged_at": None,
            "merge_commit_sha": "f" * 40,  # a trial merge
        }
        self._follow_branch(number)
        return self._changed(number, "opened", sender)

    @atomic
    def update_pull(self, number, sender=None):
        """Moves the pull request to where its branch now is in git."""
        self._follow_branch(number)
        return self._changed(number, "synchronize", sender)

    @atomic
    def retarget(self, number, base, sender=None):
        side = self.pulls[number]["base"]
        changes = {"base": {"ref": {"from": side["ref"]}, "sha": {"from": side["sha"]}}}
        side.update(ref=base, sha=self.commit_of(base))
        return self._changed(number, "edited", sender, changes=changes)

    @atomic
    def mark_ready(self, number, sender=None):
        self.pulls[number]["draft"] = False
        return self._changed(number, "ready_for_review", sender)

    @atomic
    def close_pull(self, number, merged_as=None, sender=None):
        self.pulls[number]["state"] = "closed"
        if merged_as:
            self.pulls[number].update(merged_at=timestamp(), merge_commit_sha=merged_as)
        return self._changed(number, "closed", sender)

    @atomic
    def reopen_pull(self, number, sender=None):
        self.pulls[number]["state"] = "open"
        return self._changed(number, "reopened", sender)

    @atomic
    def comment(self, number, body, sender=MAINTAINER):
        comment = self.add_comment(number, body, sender)
        return self.delivery(
            "issue_comment", sender, action="created", issue=self.as_issue(number), comment=comment
        )

    @atomic
    def rerun(self, sha, name=None, sender=MAINTAINER):
        """Presses re-run on a commit's check run of this name, or on all of them."""
        if name is None:
            suite = {"head_sha": sha}
            return self.delivery("check_suite", sender, action="rerequested", check_suite=suite)
        *_, run = (r for r in self.check_runs if (r["head_sha"], r["name"]) == (sha, name))
        return self.delivery("check_run", sender, action="rerequested", check_run=run)

    @atomic
    def merge_group(self, revision, base=None, action="checks_requested"):
        base, sha = base or self.default_branch, self.commit_of(revision)
        ref = f"refs/heads/gh-readonly-queue/{base}/pr-1-{self.commit_of(base)}"
        self.git("update-ref", *(("-d", ref) if action == "destroyed" else (ref, sha)))
        group = {
            "head_ref": ref,
            "head_sha": sha,
            "base_ref": f"refs/heads/{base}",
            "base_sha": self.commit_of(base),
        }
        return self.delivery("merge_group", action=action, merge_group=group)

    def _follow_branch(self, number):
        head = self.pulls[number]["head"]
        head["sha"] = self.commit_of(head["ref"])
        self.git("update-ref", f"refs/pull/{number}/head", head["sha"])

    def _changed(self, number, action, sender, **more):
        pull = self.pulls[number]
        pull["updated_at"] = timestamp()
        sender = sender or pull["user"]["login"]
        return self.delivery(
            "pull_request", sender, action=action, number=number, pull_request=pull, **more
        )
