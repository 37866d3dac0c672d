"""`lockstep doctor`."""


def test_doctor_says_what_the_machine_can_see(lockstep):
    done = lockstep("doctor", "--backend", "cpu", "-k", "array/copy", check=True)
    assert "CPU back end" in done.stdout
    assert "It can see     a change of" in done.stdout
