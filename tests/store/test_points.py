import random

import numpy as np

from service.analysis.environment import Environment
from service.analysis.results import Result
from service.store import history, points
from service.store.history import Entry
from service.store.repositories import Repo
from tests.support.postgres import on_both


@on_both
def test_whatever_is_added_in_whatever_order_is_read_back(database):
    draw, expected = random.Random(0), {}
    with database.write() as session:
        session.add(Repo(id=1, name="a/b", folded_name="a/b", url="", on_github=False))
    for job_id in range(1, 30):
        position = draw.randrange(15)
        names = draw.sample(range(200), draw.choice([1, 20, 150]))
        expected[position] = {f"b{name}": draw.randrange(1000) for name in names}
        unit, scale = draw.choice([("kB", 1), ("bytes", 1000)]) if job_id > 1 else ("kB", 1)
        results = [Result(name, value * scale, unit) for name, value in expected[position].items()]
        with database.write() as session:
            track = history.hold_track(session, 1, "bench", "")
            entry = Entry(f"c{position}", position, 0, results, Environment(), job_id)
            history.add(session, track, [entry])

        with database.read() as session:
            series = points.series_of(session, track.id)
            chosen = draw.sample(series, min(len(series), draw.choice([1, 3, 200])))
            last = draw.choice([None, 4])
            table = points.read(session, track.id, chosen, last=last)
        positions = sorted(expected)[-last if last else 0 :]
        assert table.commits.tolist() == [f"c{each}" for each in positions]
        scales = [1000 if each.unit == "bytes" else 1 for each in chosen]
        values = [[expected[at].get(each.name, np.nan) for each in chosen] for at in positions]
        np.testing.assert_allclose(table.cells["value"], np.array(values) * scales)
