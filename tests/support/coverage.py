"""Coverage reports written from a picture: "+" is a hit, "-" a miss and "." not coverable."""

import json

from service.analysis.coverage.lines import FileCoverage, line_set


def _numbers(picture, marks):
    return [number for number, mark in enumerate(picture, 1) if mark in marks]


def covered(picture, branches=None):
    lines, hits = (line_set(_numbers(picture, marks)) for marks in ("+-", "+"))
    return FileCoverage(lines, hits, branches or {})


def lcov(pictures):
    return "".join(
        f"SF:{path}\n"
        + "".join(f"DA:{n},{int(picture[n - 1] == '+')}\n" for n in _numbers(picture, "+-"))
        + "end_of_record\n"
        for path, picture in pictures.items()
    )


def cobertura(pictures):
    classes = "".join(
        f'<class filename="{path}"><lines>\n'
        + "".join(
            f'<line number="{n}" hits="{int(picture[n - 1] == "+")}"/>\n'
            for n in _numbers(picture, "+-")
        )
        + "</lines></class>\n"
        for path, picture in pictures.items()
    )
    return (
        f"<coverage><packages><package><classes>{classes}</classes></package></packages></coverage>"
    )


def coveragepy(pictures):
    files = {
        path: {
            "executed_lines": _numbers(picture, "+"),
            "summary": {"covered_lines": picture.count("+")},
            "missing_lines": _numbers(picture, "-"),
        }
        for path, picture in pictures.items()
    }
    return json.dumps({"meta": {"format": 3, "branch_coverage": False}, "files": files})


WRITERS = (lcov, cobertura, coveragepy)
