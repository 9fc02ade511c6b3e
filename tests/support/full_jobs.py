"""Jobs that between them give every field a value other than its default."""

from syncpoint.contract.spec import JobSpec

GATE = {
    "thresholds": {"busy": "2%", "wall": "7.5%", "memory": "off", "stalls": False},
    "allow_stalls": ["loss.item()", "f(a, b)  # why"],
    "budget": 0.5,
    "compare_budget": 45,
    "rtol": 1e-7,
    "atol": 0,
    "tune_budget": 40,
    "tune_without": ["compile", "tf32"],
}
SETTINGS = GATE | {
    "name": "b",
    "env": {"A": "b # c"},
    "l2": "cold",
    "seed": 3,
    "diagnose": False,
    "check_outputs": True,
    "flops": "2 * 10**9",
    "bytes": "4096",
    "items": "max(1, 2)",
}
SNIPPET = SETTINGS | {
    "setup": "\nx = 1",
    "stmt": "x + n",
    "params": {"n": [1, "a"], "shape": [[2, 3]]},
    "against": {"setup": "", "stmt": "n", "params": {"n": [2]}, "inherit_params": False, "env": {}}
    | {"flops": "n", "bytes": "8", "items": "3"},
}
MODEL = SETTINGS | {
    "model": "transformers:gpt2",
    "mode": "generate",
    "pretrained": True,
    "params": {"batch": [1, 2], "size": [8], "dtype": ["float16"], "compile": [True], "tokens": [4]}
    | {"channels_last": [False, True]},
    "against": {"model": "timm:x", "mode": "train", "pretrained": False, "inherit_params": False},
}
SCRIPT = SETTINGS | {
    "script": {"file": "a b.py", "code": "\nprint('é')", "args": ["--n", "{n}", "two\nlines", "", "it's"]}
    | {"step": "a b.py:2", "steps": 30},
    "params": {"n": [1, "a"]},
    "against": {"script": {"module": "pkg.train"}},
}
RANKED = SNIPPET | {
    "l2": "warm",
    "latency_limit": "1.5 ms",
    "rank_by": "busy",
    "against": [
        SNIPPET["against"] | {"name": "first"},
        {},
        MODEL["against"] | {"name": "a model"},
        {"script": SCRIPT["script"]},
    ],
}
SUITE = GATE | {
    "source": "a" * 64,
    "base": "b" * 64,
    "base_commit": "base",
    "base_layout": {"paths": ["old"]},
    "has_uncommitted": True,
    "working_directory": "sub",
    "parent_commit": "abb",
    "filter": "forward",
    "params": {"n": 0},
    "check_outputs": True,
    "paths": ["bench"],
    "data": {"weights.pt": "c" * 64},
    "scripts": ["train.py --batch 8", {"name": "fit", "module": "pkg.fit", "step": "pkg/fit.py:3"}],
    "import_roots": ["lib"],
    "requirements": "uv.lock",
    "build": "make",
    "env": {"A": "b"},
}
JOB = {
    "project": "p",
    "commit": "abc",
    "commit_time": "2026-01-02T03:04:05Z",
    "branch": "dev",
    "pull_request": 7,
    "submitter": "someone",
    "repository": "https://example.com/a/b",
    "track": False,
    "background": True,
    "device": "gpu",
    "worker": "box:gpu0",
    "timeout": 30,
}
JOBS = {
    "snippet": JobSpec(**JOB, benchmarks=[SNIPPET]),
    "model": JobSpec(**JOB, benchmarks=[MODEL]),
    "code against a model": JobSpec(**JOB, benchmarks=[SNIPPET | {"against": MODEL["against"]}]),
    "a model against code": JobSpec(**JOB, benchmarks=[MODEL | {"against": {"stmt": "1"}}]),
    "script": JobSpec(**JOB, benchmarks=[SCRIPT]),
    "code against a script": JobSpec(**JOB, benchmarks=[SNIPPET | {"against": {"script": SCRIPT["script"]}}]),
    "a script against code": JobSpec(**JOB, benchmarks=[SCRIPT | {"against": {"stmt": "1"}}]),
    "ranked": JobSpec(**JOB, benchmarks=[RANKED]),
    "a list of one": JobSpec(**JOB, benchmarks=[SNIPPET | {"against": [{"stmt": "1"}]}]),
    "several devices": JobSpec(project="p", devices=["H100", "exactly A10"], benchmarks=[SNIPPET]),
    "tuned": JobSpec(**JOB, benchmarks=[SNIPPET | {"against": None, "tune": True}]),
    "suite": JobSpec(**JOB, suite=SUITE),
    "tuned suite": JobSpec(**JOB, suite=SUITE | {"base": None, "tune": True}),
}
WITH_A_SUITE = [name for name, job in JOBS.items() if job.suite]
WITHOUT_A_SUITE = [name for name in JOBS if name not in ("several devices", *WITH_A_SUITE)]
