name: Syncpoint
description: Compares a pull request's PyTorch benchmarks with its base, on your own GPUs.

inputs:
  url:
    description: The server's address.
    required: true
  token:
    description: A token for that server. Keep it in a secret.
    required: true
  project:
    description: The project, if pyproject.toml does not name it.
  base:
    description: What to compare with. Check out with fetch-depth 0, so that git knows it.
    default: ${{ github.base_ref }}
  paths:
    description: Folders or files with benchmarks, one to a line.
  filter:
    description: Chooses benchmarks by name, as pytest's -k does.
  device:
    description: Which workers may take the job - gpu, cpu, or a model such as H100. One to a line makes a job for each.
  comment-key:
    description: Jobs of one project that should each have a comment need different keys.
  github-token:
    description: Makes the comment, with the permission pull-requests write.
    default: ${{ github.token }}
  working-directory:
    description: Where to look for pyproject.toml.
    default: .

outputs:
  report:
    description: The path of the JUnit report.
    value: ${{ runner.temp }}/syncpoint.xml

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install the client
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/syncpoint"
        "$RUNNER_TEMP/syncpoint/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Measure
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Through variables, so that no input is read as shell code.
      env:
        SYNCPOINT_URL: ${{ inputs.url }}
        SYNCPOINT_TOKEN: ${{ inputs.token }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
        PROJECT: ${{ inputs.project }}
        BASE: ${{ inputs.base }}
        PATHS: ${{ inputs.paths }}
        FILTER: ${{ inputs.filter }}
        DEVICE: ${{ inputs.device }}
        COMMENT_KEY: ${{ inputs.comment-key }}
      run: |
        paths=()
        while IFS= read -r path; do [[ -z $path ]] || paths+=("$path"); done <<<"$PATHS"
        devices=()
        while IFS= read -r device; do devices+=("--device=$device"); done <<<"$DEVICE"
        exec "$RUNNER_TEMP/syncpoint/bin/syncpoint" ci --project="$PROJECT" --base="$BASE" --filter="$FILTER" \
          "${devices[@]}" --comment-key="$COMMENT_KEY" --junit="$RUNNER_TEMP/syncpoint.xml" -- "${paths[@]}"
