# The nightly refresh as a Databricks Asset Bundle. See docs/platforms.md.
#   databricks bundle deploy --var catalog=main --var schema=recs
bundle:
  name: trustrec

variables:
  catalog:
    description: The Unity Catalog catalog that holds the inputs and the results.
    default: main
  schema:
    description: The schema that trustrec publishes to.
    default: recs
  ratings:
    description: A table of user, item, rating.
    default: ${var.catalog}.default.ratings

artifacts:
  trustrec:
    type: whl
    path: .
    build: python3 -m pip wheel --no-deps --wheel-dir dist .

resources:
  jobs:
    nightly:
      name: trustrec nightly refresh
      schedule:
        quartz_cron_expression: "0 30 2 * * ?"
        timezone_id: UTC
      max_concurrent_runs: 1
      email_notifications:
        on_failure:
          - ${workspace.current_user.userName}
      environments:
        - environment_key: trustrec
          spec:
            environment_version: "3"
            dependencies: # without the extra `spark`: installing pyspark breaks serverless
              - ./dist/*.whl
      tasks:
        - task_key: refresh
          environment_key: trustrec
          max_retries: 1
          python_wheel_task:
            package_name: trustrec_spark
            entry_point: task
            parameters:
              - run
              - ${workspace.file_path}/examples/databricks.toml
              - --run-id={{job.run_id}} # the same in a retry, which makes it harmless
              - --set=ratings.table=${var.ratings}
              - --set=warehouse.schema=${var.catalog}.${var.schema}

targets:
  dev:
    default: true
    mode: development # the schedule is paused
  prod:
    mode: production
    workspace:
      root_path: /Workspace/Users/${workspace.current_user.userName}/.bundle/trustrec/prod
