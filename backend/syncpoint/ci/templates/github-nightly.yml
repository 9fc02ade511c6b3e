# Measures the main branch each night, and finds the commits behind its open alerts.
# Needs the repository variable SYNCPOINT_URL and the secret SYNCPOINT_TOKEN.
name: <NAME>-nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: <NAME>-nightly

jobs:
  nightly:
    runs-on: ubuntu-latest
    env:
      SYNCPOINT_URL: ${{ vars.SYNCPOINT_URL }}
      SYNCPOINT_TOKEN: ${{ secrets.SYNCPOINT_TOKEN }}
    steps:
      - uses: actions/checkout@v7
        with:
          ref: <BRANCH>
          fetch-depth: 0
          # submodules: recursive
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install the client from the server
        working-directory: ${{ runner.temp }}
        run: |
          : "${SYNCPOINT_URL:?add this repository variable}" "${SYNCPOINT_TOKEN:?add this secret}"
          curl -fsS --retry 5 --retry-connrefused -OJ -H "Authorization: Bearer $SYNCPOINT_TOKEN" "${SYNCPOINT_URL%/}/api/v1/client"
          python -m pip install --quiet --force-reinstall ./syncpoint-*.whl
      - name: Measure
        working-directory: <FOLDER>
        run: exec syncpoint ci
      - name: Bisect the open alerts
        # One benchmark that is broken today must not keep the others' alerts from being answered.
        if: ${{ !cancelled() }}
        working-directory: <FOLDER>
        run: exec syncpoint bisect --open-alerts
