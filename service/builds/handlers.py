"""Each kind of task, and the function that does it."""

from service.builds import downstream, inbox, publishing, pushes, schedules, watching
from service.builds.worker import Handler

HANDLERS: dict[str, Handler] = {
    "check": publishing.check,
    "comment": publishing.comment,
    "conclude": publishing.conclude,
    "downstream": downstream.resolve,
    "facts": watching.refresh_facts,
    "inbox": inbox.drain,
    "issue": publishing.issue,
    "main": pushes.resume_main,
    "redeliver": watching.redeliver,
    "schedules": schedules.run_due,
    "watch": watching.watch,
}
