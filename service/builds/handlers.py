"""Each kind of task, and the function that does it."""

from service.builds import downstream, inbox, publishing, pushes, retention, schedules, watching
from service.builds.background import Handler
from service.builds.history import alerting, bisecting, examining, recording

HANDLERS: dict[str, Handler] = {
    "alert": alerting.tell,
    "alert-webhook": alerting.call_webhook,
    "bisect": bisecting.advance,
    "check": publishing.check,
    "comment": publishing.comment,
    "conclude": publishing.conclude,
    "downstream": downstream.resolve,
    "examine": examining.examine,
    "facts": watching.refresh_facts,
    "inbox": inbox.drain,
    "issue": publishing.issue,
    "main": pushes.resume_main,
    "record": recording.record,
    "redeliver": watching.redeliver,
    "retention": retention.sweep,
    "schedules": schedules.run_due,
    "watch": watching.watch,
}
