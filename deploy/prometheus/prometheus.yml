# Merge these into your own configuration. The alerts expect the jobs' names.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: ringcache
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:7461"] # each node's --http
  - job_name: ringcache-tailer
    scrape_interval: 15s
    static_configs:
      - targets: [] # each tailer's --http
