# For `promtool test rules`: a sick node and tailer beside sound ones, for 13 hours.
rule_files: [../../../deploy/prometheus/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 2m
    input_series:
      - {series: 'up{instance="sick", job="ringcache"}', values: 0+0x400}
      - {series: 'up{instance="sound", job="ringcache"}', values: 1+0x400}
      - {series: 'ringcache_disk_healthy{instance="sick", disk="/d"}', values: 0+0x400}
      - {series: 'ringcache_disk_healthy{instance="sound", disk="/d"}', values: 1+0x400}
      - {series: 'ringcache_late_disk_reads_total{instance="sick"}', values: 0+60x400}
      - {series: 'ringcache_late_disk_reads_total{instance="sound"}', values: 0+1x400}
      - {series: 'ringcache_checksum_failures_total{instance="sick"}', values: 0+1x400}
      - {series: 'ringcache_checksum_failures_total{instance="sound"}', values: 500+0x400}
      - {series: 'ringcache_failures_total{instance="sick", code="OriginUnavailable"}', values: 0+60x400}
      - {series: 'ringcache_failures_total{instance="sound", code="NotFound"}', values: 0+60x400}
      - {series: 'ringcache_failures_total{instance="sick", code="PermissionDenied"}', values: 0+60x400}
      - {series: 'ringcache_failures_total{instance="sound", code="PermissionDenied"}', values: 0+5x400}
      - {series: 'ringcache_bucket_refusals_total{instance="sick"}', values: 0+1x400}
      - {series: 'ringcache_bucket_refusals_total{instance="sound"}', values: 3+0x400}
      - {series: 'ringcache_audit_dropped_total{instance="sick"}', values: 0+1x400}
      - {series: 'ringcache_audit_dropped_total{instance="sound"}', values: 7+0x400}
      - {series: 'ringcache_client_fallbacks_total{instance="sick", cause="timeout"}', values: 0+60x400}
      - {series: 'ringcache_client_fallbacks_total{instance="sound", cause="not_cached"}', values: 0+60x400}
      - {series: 'ringcache_rules_healthy{instance="sick"}', values: 0+0x400}
      - {series: 'ringcache_rules_healthy{instance="sound"}', values: 1+0x400}
      - {series: 'ringcache_secrets_healthy{instance="sick"}', values: 0+0x400}
      - {series: 'ringcache_secrets_healthy{instance="sound"}', values: 1+0x400}
      - {series: 'ringcache_cluster_frozen{instance="sick"}', values: 1+0x400}
      - {series: 'ringcache_cluster_frozen{instance="sound"}', values: 0+0x400}
      - {series: 'ringcache_l2_healthy{instance="sick"}', values: 0+0x400}
      - {series: 'ringcache_l2_healthy{instance="sound"}', values: 1+0x400}
      - {series: 'ringcache_io_uring{instance="sick"}', values: 0+0x400}
      - {series: 'ringcache_io_uring{instance="sound"}', values: 1+0x400}
      - {series: 'ringcache_origin_bytes_total{instance="sick"}', values: 0+1e9x400}
      - {series: 'ringcache_origin_bytes_total{instance="sound"}', values: 0+1e9x400}
      - {series: 'ringcache_read_bytes_total{instance="sick", source="origin"}', values: 0+1e9x400}
      - {series: 'ringcache_read_bytes_total{instance="sound", source="origin"}', values: 0+1e9x400}
      - {series: 'ringcache_read_bytes_total{instance="sick", source="disk"}', values: 0+1e7x400}
      - {series: 'ringcache_read_bytes_total{instance="sound", source="disk"}', values: 0+1e9x400}
      - {series: 'ringcache_shadow_hit_ratio{instance="sick", size="1"}', values: 0.3+0x400}
      - {series: 'ringcache_shadow_hit_ratio{instance="sound", size="1"}', values: 0.6+0x400}
      - {series: 'ringcache_shadow_hit_ratio{instance="sick", size="2"}', values: 0.7+0x400}
      - {series: 'ringcache_shadow_hit_ratio{instance="sound", size="2"}', values: 0.7+0x400}
      - {series: 'ringcache_tailer_lag_seconds{instance="sick"}', values: 0+120x400}
      - {series: 'ringcache_tailer_lag_seconds{instance="sound"}', values: 1+0x400}
      - {series: 'ringcache_metadata_current{instance="sick"}', values: 0+0x400}
      - {series: 'ringcache_metadata_current{instance="sound"}', values: 1+0x400}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 13h
        exp_samples:
          - {labels: '{alertname="RingcacheDown", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheDiskOut", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheDiskSlow", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheChecksumFailures", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheRequestsFail", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheRequestsDenied", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheBucketRefusesKeys", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheAuditEventsDropped", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheClientsFallBack", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheRulesNotReloaded", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheSecretsNotReloaded", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheRingFrozen", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheL2PassedOver", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheWithoutIoUring", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheNotEarningItsKeep", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheTooSmall", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheTailerLags", instance="sick"}', value: 1}
          - {labels: '{alertname="RingcacheNoCurrentTailer", instance="sick"}', value: 1}
