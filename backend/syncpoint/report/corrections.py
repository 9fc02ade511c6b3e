"""Says what a rename, a join, a merge or a deletion will do."""

from syncpoint.contract.corrections import UNDO_PERIOD, Contents, Deletion, Merged, Renamed
from syncpoint.report.units import joined, plural

UNDO_DAYS = plural(UNDO_PERIOD.days, "day")


def contents(counted: Contents) -> str:
    counts = counted.model_dump(exclude={"unfinished_jobs"})
    named = [
        plural(count, name if name == "series" else name[:-1], name)
        for name, count in counts.items()
        if count
    ]
    return joined(named) if named else "nothing"


def deleting(deletion: Deletion) -> list[str]:
    if deletion.benchmark is not None:
        effects = [
            "Its jobs and their results stay.",
            "If a job or an import still has this name, it starts a new history.",
        ]
    else:
        unfinished, tokens = deletion.contents.unfinished_jobs, deletion.contents.tokens
        effects = [
            *([f"{plural(unfinished, 'unfinished job')} will be cancelled."] if unfinished else []),
            *(["CI that uses one of its tokens will be refused."] if tokens else []),
            "Its name is free at once.",
        ]
    undoing = f"An admin can undo this for {UNDO_DAYS}. After that, it is removed for good."
    return [f"This deletes {_all_of(deletion.contents)}.", *effects, undoing]


def renaming(renamed: Renamed) -> list[str]:
    apart = renamed.contents.series - renamed.joined_series
    sentences = [f"This moves {contents(renamed.contents)} to the new name."]
    if renamed.joined and renamed.joined_series:
        series = plural(renamed.joined_series, "series", "series")
        sentences.append(
            f"{series} will be joined and analysed afresh, so a step at the rename raises an alert."
        )
    if renamed.joined and apart:
        series = plural(apart, "series", "series")
        sentences.append(
            f"{series} will stay apart, since the new name has none with the same "
            "parameters, settings, branch and device."
        )
    if renamed.shared_points:
        sentences.append(
            f"The two names have {plural(renamed.shared_points, 'point')} in common. There, the new name's "
            "value counts, and the old name's runs are kept as excluded runs."
        )
    sentences.append("Later results under the old name are added to the new name's history.")
    return [*sentences, "A join cannot be undone." if renamed.joined else "You can rename it back."]


def merging(old: str, merged: Merged) -> list[str]:
    sentences = [
        f"This moves {_all_of(merged.contents)} into {merged.project}, which keeps its own settings."
    ]
    if merged.joined_series:
        series = plural(merged.joined_series, "series", "series")
        sentences.append(f"{series} that both have will be joined and analysed afresh.")
    if merged.shared_points:
        sentences.append(
            f"The runs of {plural(merged.shared_points, 'point')} that both have count as repeated runs."
        )
    if merged.contents.tokens:
        sentences.append(f"The tokens of {old} will work for all of {merged.project}.")
    return [*sentences, f"CI and links that use the name {old} keep working.", "A merge cannot be undone."]


def _all_of(counted: Contents) -> str:
    return contents(counted) if counted != Contents() else "an empty project"
