"""From lockstep.toml to the jobs that a commit gets."""
