"""The bodies that the API reference offers to send. Its own guesses, such as "string", would be refused."""

from typing import Any

from syncpoint.access.callers import EXAMPLES

# By the name of the body's model.
BODIES: dict[str, dict[str, Any]] = {
    "JobSpec": {
        "project": EXAMPLES,
        "benchmarks": [
            {
                "name": "matmul",
                "setup": "x = torch.randn(n, n, device=device)",
                "stmt": "x @ x",
                "params": {"n": [256, 1024]},
            }
        ],
    },
    "NewPoints": {
        "points": [
            {"benchmark": "decode", "commit": "4f2a9c1", "params": {"batch": 8}, "metrics": {"wall": 0.012}}
        ]
    },
    "AlertUpdate": {"status": "acknowledged", "comment": "Looking into it."},
    "Mute": {"benchmark": "matmul"},
    "Exclusion": {},
    "NewNote": {"text": "New driver."},
    "NewToken": {"name": "ci", "role": "submitter"},
    "NewWebhook": {"url": "https://hooks.example.com/syncpoint"},
    "NewUser": {"name": "new-user", "role": "viewer"},
    "UserUpdate": {"role": "submitter"},
    "WorkerUpdate": {"paused": True},
    "JobsToCancel": {"project": EXAMPLES},
    "Stop": {},
    "Handover": {"to": "admin"},
    "NewSchedule": {"job": "JOB_ID", "name": "nightly", "every": "1d"},
    "NewShareLink": {"job": "JOB_ID"},
    "Rename": {"from": "matmul", "to": "gemm", "dry_run": True},
    "Merge": {"into": EXAMPLES, "dry_run": True},
    "Undo": {},
    "ProjectUpdate": {"description": "The vision models."},
}
