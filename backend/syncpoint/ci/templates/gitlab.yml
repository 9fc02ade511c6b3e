# Needs the CI/CD variables SYNCPOINT_URL and SYNCPOINT_TOKEN (masked), and this in .gitlab-ci.yml:
#   include:
#     - local: .gitlab/<NAME>.yml
<NAME>:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0"
    BENCHMARKS_IN: <FOLDER>
  script:
    - |
      (
        cd "$(mktemp -d)"
        curl -fsS --retry 5 --retry-connrefused -OJ -H "Authorization: Bearer $SYNCPOINT_TOKEN" "${SYNCPOINT_URL%/}/api/v1/client"
        python -m pip install --quiet ./syncpoint-*.whl
      )
    - cd "$BENCHMARKS_IN"
    # In a merged-results pipeline, HEAD includes the target branch's latest commit.
    - syncpoint ci --base "${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}" --junit "$CI_PROJECT_DIR/syncpoint.xml"
  artifacts:
    when: always
    reports:
      junit: syncpoint.xml
