def test_the_demo_names_the_slowdown_and_nothing_else(lockstep, tmp_path):
    elsewhere = {"LOCKSTEP_DATABASE_URL": "postgresql://not-the-demos@/production?host=/nowhere"}
    done = lockstep("demo", env=elsewhere)
    assert done.returncode == 0, done.stderr
    regressed = {
        line.split("|")[1].strip() for line in done.stdout.splitlines() if "regressed |" in line
    }
    assert regressed == {"tinygpu/softmax"}
    assert "| Benchmark suite | Current: " in done.stdout
    assert not (tmp_path / "data").exists()
