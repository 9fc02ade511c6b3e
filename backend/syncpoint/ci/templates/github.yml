# Needs the repository variable SYNCPOINT_URL and the secret SYNCPOINT_TOKEN.
name: <NAME>

on:
  pull_request:
  push:
    branches: [<BRANCH>]

permissions:
  contents: read
  pull-requests: write

# A newer push to a pull request makes its older run pointless. Each commit of a branch is kept.
concurrency:
  group: <NAME>-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  benchmarks:
    # A fork's pull request gets no secrets, and its code should not run on your GPUs unread.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    env:
      SYNCPOINT_URL: ${{ vars.SYNCPOINT_URL }}
      SYNCPOINT_TOKEN: ${{ secrets.SYNCPOINT_TOKEN }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          # submodules: recursive
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the client from the server
        working-directory: ${{ runner.temp }}
        run: |
          curl -fsS --retry 5 --retry-connrefused -OJ -H "Authorization: Bearer $SYNCPOINT_TOKEN" "${SYNCPOINT_URL%/}/api/v1/client"
          python -m pip install --quiet ./syncpoint-*.whl
      - name: Measure
        working-directory: <FOLDER>
        env:
          BASE: ${{ github.base_ref }}
          GITHUB_TOKEN: ${{ github.token }}
        # With exec, a cancelled run's signal reaches the client, which then cancels its job.
        run: exec syncpoint ci --base "$BASE"
