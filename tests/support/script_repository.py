"""A training script on a virtual clock, as a repository's files or as one pasted file."""

from tests.support.scripts import CLOCK, HEADING, PARTS

# A step takes 10 ms: 3 for data, 2 forward, 4 backward and 1 in the optimizer.
LOOP = """\
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--extra", type=float, default=0)
options = parser.parse_args()
for step, rows in enumerate(DataLoader(Rows())):
    model(rows).backward()
    spend(options.extra)
    optimizer.step()
"""
TRAINER = {"timing.py": CLOCK, "parts.py": PARTS, "train.py": HEADING + LOOP}
# Adds 5 ms to the mean step, and nothing to the median.
CHECKPOINTS = """\
    if step % 10 == 9:
        torch.save(linger(0.05), "checkpoint.pt")
"""


def settings(*scripts, project="team", more=""):
    listed = ", ".join(one if one.startswith("{") else f"'{one}'" for one in scripts)
    section = f"[tool.syncpoint]\nproject = '{project}'\nbudget = 0.2\n{more}\n"
    return {"pyproject.toml": f"{section}scripts = [{listed}]\n"}


def as_one_file(loop=LOOP):
    return (
        CLOCK
        + PARTS.replace("from timing import spend", "")
        + ("from torch.utils.data import DataLoader\nmodel = Net()\noptimizer = Descent(model)\n" + loop)
    )
