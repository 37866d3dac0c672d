"""What a git that was killed, or met a full disk, leaves in a mirror. Git never clears it."""

import time
from contextlib import suppress
from pathlib import Path

PATTERNS = "*.lock", "refs/**/*.lock", "objects/pack/tmp_*"


def clear(mirror: Path, older_than: float = 0) -> bool:
    """Whether there was any. What is younger, in seconds, may belong to a git that still runs."""
    found = [path for pattern in PATTERNS for path in mirror.glob(pattern)]
    if not (mirror / "objects").exists():
        found.append(mirror / "HEAD")  # without it, the next fetch makes the mirror anew
    cleared = False
    for path in found:
        with suppress(FileNotFoundError):
            if path.stat().st_mtime <= time.time() - older_than:
                path.unlink()
                cleared = True
    return cleared
