# Engines read from HDFS when a node cannot serve, so most of these cost speed and not queries.
# docs/troubleshooting.md has more on each.
groups:
  - name: ringcache-health
    rules:
      - alert: RingcacheDown
        expr: up{job=~"ringcache|ringcache-tailer"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} on {{ $labels.instance }} does not answer"
          description: Read its log, and run `ringcache doctor` with its configuration.
      - alert: RingcacheDiskOut
        expr: ringcache_disk_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The cache disk {{ $labels.disk }} on {{ $labels.instance }} is offline"
          description: Its reads go to the origin. `ringcache status` says why; see also the kernel's log.
      - alert: RingcacheDiskSlow
        expr: rate(ringcache_late_disk_reads_total[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Disk reads on {{ $labels.instance }} miss their deadline"
          description: The origin answers them. Look for other load on the disk, or for its wear.
      - alert: RingcacheChecksumFailures
        expr: increase(ringcache_checksum_failures_total[1h]) > 10
        labels: {severity: warning}
        annotations:
          summary: "Pages on {{ $labels.instance }} fail verification"
          description: Readers got right bytes. Some failures follow a power cut; otherwise suspect the disk or memory.
      - alert: RingcacheRequestsFail
        expr: rate(ringcache_failures_total{code=~"Internal|LimitExceeded|OriginUnavailable|DiskUnavailable"}[5m]) > 0.1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Requests to {{ $labels.instance }} fail with {{ $labels.code }}"
          description: The jar falls back to HDFS; other clients see errors. Read the node's log.
      - alert: RingcacheRequestsDenied
        expr: increase(ringcache_failures_total{code=~"PermissionDenied|Unauthenticated"}[5m]) > 100
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses many requests: {{ $labels.code }}"
          description: The audit log says whose.
      - alert: RingcacheBucketRefusesKeys
        expr: increase(ringcache_bucket_refusals_total[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A bucket refuses the keys of {{ $labels.instance }}"
          description: They may have expired, or lack rights. `ringcache doctor` gives the store's answer.
      - alert: RingcacheAuditEventsDropped
        expr: increase(ringcache_audit_dropped_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The audit log of {{ $labels.instance }} has gaps"
          description: Its disk is full or too slow.
      - alert: RingcacheClientsFallBack
        expr: rate(ringcache_client_fallbacks_total{cause!~"not_cached|being_written|not_found|permission_denied|is_directory"}[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.instance }} go around it: {{ $labels.cause }}"
          description: docs/hadoop.md explains each cause.
      - alert: RingcacheRulesNotReloaded
        expr: ringcache_rules_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps its last good rules"
          description: Their source is unreachable or invalid. `ringcache rules check` says which.
      - alert: RingcacheSecretsNotReloaded
        expr: ringcache_secrets_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its changed {{ $labels.file }} file"
          description: Unusable credentials grant nothing after 30 s; the last good certificate stays. The log names the mistake.
      - alert: RingcacheRingFrozen
        expr: ringcache_cluster_frozen == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach ZooKeeper"
          description: It keeps its last ring, and hears of no node that joins or leaves.
      - alert: RingcacheL2PassedOver
        expr: ringcache_l2_healthy == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} skips its L2 bucket: {{ $labels.direction }}"
          description: Misses go to the origin. Read the log, and run `ringcache doctor`.
      - alert: RingcacheWithoutIoUring
        expr: ringcache_io_uring == 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} runs without io_uring"
          description: A slower thread pool stands in. `ringcache doctor` gives the fix.

  - name: ringcache-worth
    rules:
      - alert: RingcacheNotEarningItsKeep
        expr: >-
          sum without (source) (rate(ringcache_read_bytes_total[6h])) < rate(ringcache_origin_bytes_total[6h]) * 1.1
          and rate(ringcache_origin_bytes_total[6h]) > 1e6
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} fetches about as much as it serves"
          description: See "The cache does not help" in docs/troubleshooting.md.
      - alert: RingcacheTooSmall
        expr: ringcache_shadow_hit_ratio{size="2"} - ignoring (size) ringcache_shadow_hit_ratio{size="1"} > 0.15
        for: 12h
        labels: {severity: info}
        annotations:
          summary: "Twice the disk would add {{ $value | humanizePercentage }} to the hit rate of {{ $labels.instance }}"
          description: Add room, or narrow the rules with `ringcache advise`.

  - name: ringcache-tailer
    rules:
      - alert: RingcacheTailerLags
        expr: ringcache_tailer_lag_seconds > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The tailer {{ $labels.instance }} is {{ $value | humanizeDuration }} behind {{ $labels.nameservice }}"
          description: Read its log, and check that it can reach the NameNodes as a superuser.
      - alert: RingcacheNoCurrentTailer
        expr: ringcache_metadata_current == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no current tailer for {{ $labels.origin }}"
          description: Reads stay right, but each open asks the NameNode.
