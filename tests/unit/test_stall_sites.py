"""Which stalls make one finding."""

from syncpoint.diagnose import stalls
from syncpoint.diagnose.observation import Call, Place, Run, Work
from syncpoint.diagnose.waits import Wait


def test_pageable_copies_each_way_on_one_line_get_a_fix_each():
    place, waits = Place(None, "<stmt>", 1, "", "", None, True), []
    for start, name in ((0, "Memcpy HtoD (Pageable -> Device)"), (100, "Memcpy DtoH (Device -> Pageable)")):
        call = Call("cudaMemcpyAsync", start, start + 90, 0, place, ("aten::copy_",))
        call.work.append(Work(name, start + 10, start + 80, 7, call))
        waits.append(Wait("pageable_copy", call.start, call.end, place, call, call, place))
    calls = [wait.call for wait in waits]
    run = Run(0, 200, 0, calls, [call.work[0] for call in calls], [], None, 0, [], [], [])
    sites = stalls.sites({run: waits}, run, {}, stalls.Pace(200e-9, False, 140e-9, 200e-9))
    assert sorted("before it is read" in site.fix.advice for site in sites) == [False, True]
