# Everything here is optional. After an edit, run: pipeledger config check

# A project is part of each pipeline's identity, so name it before you record much.
# project: sales

system:
  # The store. Without it: SQLite, in PIPELEDGER_HOME.
  # url: ${LEDGER_URL}
  # environment: prod
  # cost_per_compute_hour: 2.50
  retention_days: {daily_stats: 365, failures: 90, observability_errors: 90}

pipelines:
  # - pipeline: orders_silver
  #   owner: data-team@example.com
  #   freshness_sla: 6h
  #   business_criticality: High
  # - match: {name: "bronze_*"}
  #   freshness_sla: 2h

alerts:
  # Every route that matches is used. Paste a chat's address or an Apprise URL; any other https:// gets JSON.
  routes:
    # - to: ["${SLACK_URL}"]
    # - match: {owner: data-team@example.com, kind: [sla_breach]}
    #   to: ["https://hooks.example.com/data"]
