"""The one way to measure. Also a program, so that a runner can put all of it in a sandbox:

python -m service.runners.measure REQUEST.json RESULT.json
"""

import signal
import sys
import time
from pathlib import Path

from service.analysis.measurement import Measurement
from service.errors import LockstepError
from service.formats import lockstep
from service.protocol.measure import COMMITS_FAULT, MACHINES_FAULT, MeasureRequest
from service.runners.crew import CannotStart, Crew
from service.runners.environment import describe
from service.runners.machine import Machine
from service.runners.nvml import find_card
from service.runners.pairing import METHODS, Method, Pairing
from service.runners.progress import Progress, log_steps
from service.runners.survey import Survey


def measure(
    request: MeasureRequest, progress: Progress, method: Method | None = None
) -> Measurement:
    if request.spec.kind == "results":
        from service.runners.alternating import alternate

        return alternate(request, progress)
    began = time.monotonic()
    machine = Machine(find_card(request.gpu))
    with Crew(request, machine) as crew:
        survey = Survey(crew, progress)
        survey.run()
        Pairing(crew, progress, method or METHODS[request.backend]).run(survey.entries)
    return Measurement(
        benchmarks=[entry.measured for entry in survey.entries] + survey.never_ran,
        head=describe(request.head, request.backend, request.gpu),
        base=describe(request.base, request.backend, request.gpu) if request.base else None,
        conditions=machine.conditions(),
        loads_project=survey.loads_project,
        seconds=time.monotonic() - began,
    )


def main(request_file: str, result_file: str) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    request = MeasureRequest.model_validate_json(Path(request_file).read_bytes())
    try:
        Path(result_file).write_bytes(lockstep.write(measure(request, log_steps)))
    except LockstepError as error:
        print(error, file=sys.stderr)
        no_device = isinstance(error, CannotStart) and error.reply["broken"].startswith("CUDA")
        return MACHINES_FAULT if no_device else COMMITS_FAULT
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
