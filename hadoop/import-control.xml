<?xml version="1.0"?>
<!DOCTYPE import-control PUBLIC "-//Checkstyle//DTD ImportControl Configuration 1.4//EN"
    "https://checkstyle.org/dtds/import_control_1_4.dtd">
<!-- The jar's packages, from the top down. Each may import only those below it. -->
<import-control pkg="io.ringcache.hadoop">
  <allow pkg="java"/>
  <allow pkg="javax"/>
  <allow pkg="org.apache.hadoop"/>
  <file name="Caching.*|Check" regex="true">
    <allow pkg="io.ringcache.hadoop.internal"/>
  </file>
  <!-- One Hadoop file system: opens through the cache or around it, and ViewFs. -->
  <subpackage name="internal.fs">
    <allow pkg=".*\.internal\.(stream|client|hdfs|s3|transport|protocol|config|common)" regex="true"/>
  </subpackage>
  <!-- Input streams: buffering, read-ahead, and the fallback to the origin. -->
  <subpackage name="internal.stream">
    <allow pkg=".*\.internal\.(client|hdfs|s3|transport|protocol|config|common)" regex="true"/>
  </subpackage>
  <!-- Servers: routing, failover, rules and circuit breakers. -->
  <subpackage name="internal.client">
    <allow pkg=".*\.internal\.(client|transport|protocol|config|common)" regex="true"/>
  </subpackage>
  <!-- The job's own HDFS client: its user, its cluster and its writes. -->
  <subpackage name="internal.hdfs">
    <allow pkg=".*\.internal\.(transport|protocol|config|common)" regex="true"/>
  </subpackage>
  <!-- The job's own S3A: its store, its keys and their signatures. -->
  <subpackage name="internal.s3">
    <allow pkg=".*\.internal\.(protocol|config|common)" regex="true"/>
  </subpackage>
  <!-- Sockets, TLS and the connection pool. -->
  <subpackage name="internal.transport">
    <allow pkg=".*\.internal\.(protocol|config|common)" regex="true"/>
  </subpackage>
  <!-- Messages and the ring, with no I/O. -->
  <subpackage name="internal.protocol">
    <allow pkg=".*\.internal\.(config|common)" regex="true"/>
  </subpackage>
  <!-- The fs.ringcache.* settings. -->
  <subpackage name="internal.config">
    <allow pkg=".*\.internal\.common" regex="true"/>
  </subpackage>
  <!-- Errors, logging, counters and background tasks. -->
  <subpackage name="internal.common"/>
</import-control>
