# Needs the CI/CD variables SYNCPOINT_URL and SYNCPOINT_TOKEN (masked, not protected), and this in .gitlab-ci.yml:
#   include:
#     - local: .gitlab/<NAME>.yml
<NAME>:
  # Every project has the stage .post, and GitLab starts no pipeline for it alone. So this job only joins
  # the pipelines that your other jobs are in. In one of its own, it could pass a merge request whose tests fail.
  stage: .post
  # It starts at once all the same.
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH
  image: python:3.12
  variables:
    GIT_DEPTH: "0"
    BENCHMARKS_IN: <FOLDER>
  script:
    - |
      (
        : "${SYNCPOINT_URL:?add this CI/CD variable}"
        : "${SYNCPOINT_TOKEN:?add this CI/CD variable. A fork does not get it, nor most branches if it is protected}"
        cd "$(mktemp -d)"
        curl -fsS --retry 5 --retry-connrefused -OJ -H "Authorization: Bearer $SYNCPOINT_TOKEN" "${SYNCPOINT_URL%/}/api/v1/client"
        python -m pip install --quiet --force-reinstall ./syncpoint-*.whl
      )
    - cd "$CI_PROJECT_DIR/$BENCHMARKS_IN"
    - |
      # In a merged-results pipeline, HEAD includes the target branch's latest commit.
      base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
      # A branch's pipeline does not know where the branch will be merged. BASE_BRANCH can say so.
      target=${CI_MERGE_REQUEST_TARGET_BRANCH_NAME:-${BASE_BRANCH:-$CI_DEFAULT_BRANCH}}
      case $CI_COMMIT_BRANCH in
        "$target" | "$CI_DEFAULT_BRANCH") ;;
        *) base=${base:-origin/$target} ;;
      esac
    - syncpoint ci --base "$base" --junit "$CI_PROJECT_DIR/syncpoint.xml"
    # With a nightly pipeline schedule for the default branch, this finds the commits behind its open alerts.
    - if [ "$CI_PIPELINE_SOURCE" = schedule ]; then syncpoint bisect --open-alerts; fi
  artifacts:
    when: always
    reports:
      junit: syncpoint.xml
