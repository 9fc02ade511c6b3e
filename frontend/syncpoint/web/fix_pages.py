"""Tries to make a result faster: by a user's edit, which is compared with the original, or by tuning."""

import difflib
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response

from syncpoint.api.context import CurrentRequest, FormText, RowId
from syncpoint.api.rules import allow
from syncpoint.contract.benchmark import SuiteBenchmark
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import derive, reading
from syncpoint.sources.archive import Listing
from syncpoint.store import sources
from syncpoint.web import submit_page
from syncpoint.web.job_form import JobForm, syntax_problem
from syncpoint.web.rendering import render

router = APIRouter(prefix="/jobs/{job_id}/results/{position}")

# A form's field can hold no more.
_LARGEST_FILE_BYTES = 1_000_000


class _Editor:
    """Looks up the result and the finding that the URL names, and shows a file of theirs for editing."""

    def __init__(
        self,
        request: CurrentRequest,
        job_id: str,
        position: RowId,
        finding: Annotated[int | None, Query(ge=0)] = None,
    ) -> None:
        self._request, self._position, self._number = request, position, finding
        self.job = reading.without_results(request.database, job_id)
        found = list(reading.each_result(request.database, self.job, start=position, stop=position + 1))
        try:
            self.result = found[0]
            self.finding = None if finding is None else self.result.findings[finding]
        except IndexError:
            raise HTTPException(404) from None
        self.spec, self.case = JobSpec.model_validate(self.job.spec), self.job.cases()[position]

    def show(self, tree: Listing, file: str, code: str, problem: str | None = None) -> Response:
        finding = self.finding
        lines = [frame.line for frame in finding.stack if frame.file == file] if finding else []
        return render(
            self._request,
            "fix.html",
            job=self.job,
            result=self.result,
            position=self._position,
            finding=finding,
            number=self._number,
            files=_python_files(tree),
            file=file,
            line=finding.line if finding and finding.file == file else next(reversed(lines), None),
            form={"code": code},
            errors={"code": problem} if problem else {},
        )


Editor = Annotated[_Editor, Depends()]


@router.get("/fix", dependencies=[allow("submitter")])
def fix_page(request: CurrentRequest, editor: Editor, file: str | None = None) -> Response:
    spec, case, finding = editor.spec, editor.case, editor.finding
    if not spec.suite:
        form = JobForm.of(derive.fix(spec, case, [editor.result]), parent=editor.job.id)
        return submit_page.render_form(request, form, {}, finding)
    assert isinstance(case.benchmark, SuiteBenchmark)
    tree = sources.listing(request.database, spec.suite.source)
    # A listed module may be an installed one, and a finding may be in that.
    known = (finding and finding.file, case.benchmark.file, *_python_files(tree))
    file = file or next((name for name in known if name in tree.entries), case.benchmark.file)
    return editor.show(tree, file, _text(request, tree, file))


@router.post("/fix", dependencies=[allow("submitter")])
def try_fix(request: CurrentRequest, editor: Editor, file: str, code: FormText = "") -> Response:
    spec, case = editor.spec, editor.case
    if not (spec.suite and isinstance(case.benchmark, SuiteBenchmark)):
        raise HTTPException(404)
    tree, code = sources.listing(request.database, spec.suite.source), code.replace("\r\n", "\n")
    original = _text(request, tree, file)
    problem = "Nothing has been changed yet." if code == original else syntax_problem(code)
    if problem:
        return editor.show(tree, file, code, problem)
    step = None
    if (script := case.benchmark.script) and file in spec.suite.step_files(script, case.benchmark.file):
        step = _moved(script.step or "", original, code)
    source = sources.add_edited(request.database, spec.suite.source, file, code.encode()).id
    trial = derive.fix_in_suite(spec, case, [editor.result], source, step)
    return submit_page.submit_and_show(request, trial, editor.job.id)


@router.post("/tune", dependencies=[allow("submitter")])
def make_it_faster(request: CurrentRequest, editor: Editor) -> Response:
    if editor.job.measured_elsewhere and editor.spec.runs_unstored_code:
        raise HTTPException(422, "Its script's files were not uploaded. Tune it there, with syncpoint tune.")
    spec = derive.tune(editor.spec, editor.case, [editor.result])
    return submit_page.submit_and_show(request, spec, editor.job.id)


def _python_files(tree: Listing) -> list[str]:
    return sorted(path for path, one in tree.entries.items() if path.endswith(".py") and one.kind != "link")


def _moved(step: str, old: str, new: str) -> str:
    """Returns a script's step, FILE:LINE, with the number that its line has after the edit."""
    name, _, number = step.rpartition(":")
    matcher = difflib.SequenceMatcher(None, old.split("\n"), new.split("\n"))
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        if start < int(number) <= end:
            return f"{name}:{max(min(int(number) - start, new_end - new_start), 1) + new_start}"
    return step


def _text(request: CurrentRequest, tree: Listing, file: str) -> str:
    if file not in tree.entries or tree.entries[file].kind == "link":
        raise HTTPException(422, f"The repository has no ordinary file named {file}.")
    if tree.entries[file].size > _LARGEST_FILE_BYTES:
        raise HTTPException(422, f"{file} is larger than 1 MB, so it cannot be edited here.")
    try:
        return (
            sources.read(request.database, tree.source.id, [file])[file]
            .content.decode("utf-8-sig")
            .replace("\r\n", "\n")
        )
    except UnicodeDecodeError:
        raise HTTPException(422, f"{file} is not in UTF-8, so it cannot be edited here.") from None
