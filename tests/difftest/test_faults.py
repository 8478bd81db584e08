"""Each planted fault's shrunk case passes without the fault, and blames its stage with it."""

import pytest

from refcomp.difftest import Script, try_script
from refcomp.difftest.campaigns import worker
from refcomp.difftest.campaigns.findings import attempt
from refcomp.difftest.campaigns.trial import Subject, trial
from tests.difftest.faults import FAULTS, stored_cases


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.slow
def test_replay(name, request):
    fault, case = FAULTS[name], stored_cases()[name]

    def tried():
        return (try_script(case) if isinstance(case, Script) else trial(Subject(), case, True))[0]

    assert (report := tried()).ok, str(report)
    if "intrinsics" in fault.module:  # its machine code must reach no cache that others use
        job = worker.Job(name, worker.pack(Subject(setup=fault.plant)), 600)
        request.addfinalizer(lambda: worker.dismiss(name))
        report = attempt(job, case, True)[0]
    else:
        request.addfinalizer(fault.plant())
        report = tried()
    assert fault.is_blamed_by(report), str(report)
