"""What a job ran on, and how two such records differ."""

from dataclasses import dataclass, field

MACHINE = ("backend", "device", "driver")  # times from two that differ in one are not comparable


@dataclass(frozen=True)
class Environment:
    backend: str = ""  # "cuda" or "cpu"; empty where a foreign result file does not say
    device: str = ""  # the GPU's model, or the processor's on the CPU back end
    driver: str = ""
    toolkit: str = ""
    interpreter: str = ""
    packages: dict[str, str] = field(default_factory=dict, metadata={"fail_fast": True})


@dataclass(frozen=True)
class Difference:
    name: str
    previous: str | None
    current: str | None


def differences(previous: Environment, current: Environment) -> list[Difference]:
    """The machine's differences first, then the packages' by name."""
    machine = [
        Difference(name, getattr(previous, name) or None, getattr(current, name) or None)
        for name in (*MACHINE, "toolkit", "interpreter")
    ]
    packages = [
        Difference(name, previous.packages.get(name), current.packages.get(name))
        for name in sorted(previous.packages.keys() | current.packages.keys())
    ]
    return [each for each in machine + packages if each.previous != each.current]


def comparable(previous: Environment, current: Environment) -> bool:
    """Whether times from the two may be judged against each other."""
    return all(getattr(previous, name) == getattr(current, name) for name in MACHINE)
