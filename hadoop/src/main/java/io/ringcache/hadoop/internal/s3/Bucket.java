package io.ringcache.hadoop.internal.s3;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.Log;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.lang.reflect.InvocationTargetException;
import java.net.URI;
import java.security.GeneralSecurityException;
import java.time.Instant;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.s3a.AWSCredentialProviderList;
import org.apache.hadoop.fs.s3a.S3AFileSystem;

/** A bucket as the job's own S3A knows it: where it is, and the keys that open it. */
public final class Bucket {
  private static final String FACTORY = "fs.s3a.s3.client.factory.impl";
  private static final String DEFAULT_FACTORY = "org.apache.hadoop.fs.s3a.DefaultS3ClientFactory";
  private static final String CHANGE_SOURCE = "fs.s3a.change.detection.source";
  private static final String FIRST_REGION = "us-east-1";
  private static final Pattern CENTRAL_ENDPOINT =
      Pattern.compile("((https?://)?s3\\.amazonaws\\.com/?)?");
  private static final Pattern REGIONAL_ENDPOINT =
      Pattern.compile("[.-]([a-z]{2}(-[a-z]+)+-[0-9]+)\\.(vpce\\.)?amazonaws\\.com");

  private final S3AFileSystem fs;
  /** With the bucket's own settings applied. */
  private final Configuration conf;
  private final AWSCredentialProviderList providers;
  /** Null unless S3A reads this bucket in a way that a node cannot. */
  private final String obstacle;
  private String region;

  public Bucket(S3AFileSystem fs) {
    this.fs = fs;
    conf = fs.getConf();
    obstacle = findObstacle();
    providers = fs.shareCredentials("ringcache");
  }

  private String findObstacle() {
    String encryption = fs.getS3EncryptionAlgorithm().getMethod();
    if (encryption.startsWith("CSE") || "SSE-C".equals(encryption)) {
      return "only the job can decrypt " + encryption;
    }
    if (!fs.getBucket().equals(fs.getUri().getHost())) {
      return "it is reached through an access point";
    }
    if (!DEFAULT_FACTORY.equals(conf.getTrimmed(FACTORY, DEFAULT_FACTORY))) {
      return FACTORY + " hides which store it is in";
    }
    return "versionid".equalsIgnoreCase(conf.getTrimmed(CHANGE_SOURCE))
        ? CHANGE_SOURCE + " asks for old versions, which a node cannot read" : null;
  }

  /** Throws unless a node would read the same bytes as S3A. */
  public void checkCacheable() throws CacheException {
    if (obstacle != null) {
      throw new CacheException(Cause.UNSUPPORTED, obstacle);
    }
  }

  /** A GET of the object from the job's own store, signed with the job's keys. */
  public String presign(String path) throws CacheException {
    try {
      AwsKeys keys = AwsKeys.from(providers);
      String signedFor = region();
      return Presigner.get(endpoint(conf, signedFor), signedFor, "/" + fs.getBucket() + path, keys,
          Instant.now());
    } catch (ReflectiveOperationException | GeneralSecurityException | RuntimeException e) {
      throw new CacheException(Cause.UNKNOWN_USER, "cannot sign with the job's credentials: "
          + (e instanceof InvocationTargetException ? e.getCause() : e));
    }
  }

  static URI endpoint(Configuration conf, String region) {
    String named = conf.getTrimmed("fs.s3a.endpoint", "");
    if (CENTRAL_ENDPOINT.matcher(named).matches()) {
      return URI.create("https://s3." + region + ".amazonaws.com");
    }
    String scheme = conf.getBoolean("fs.s3a.connection.ssl.enabled", true) ? "https" : "http";
    return URI.create(named.contains("://") ? named : scheme + "://" + named);
  }

  /** Null if the settings do not say. */
  static String configuredRegion(Configuration conf) {
    String named = conf.getTrimmed("fs.s3a.endpoint.region", "");
    Matcher ofEndpoint = REGIONAL_ENDPOINT.matcher(conf.getTrimmed("fs.s3a.endpoint", ""));
    return !named.isEmpty() ? named : ofEndpoint.find() ? ofEndpoint.group(1) : null;
  }

  private synchronized String region() throws CacheException {
    if (region == null) {
      String configured = configuredRegion(conf);
      region = configured == null ? askForRegion() : configured;
    }
    return region;
  }

  private String askForRegion() throws CacheException {
    try {
      String location = fs.getBucketLocation();
      // The two oldest regions go by other names here.
      return location == null || location.isEmpty() || "US".equals(location) ? FIRST_REGION
          : "EU".equals(location) ? "eu-west-1" : location;
    } catch (InterruptedIOException e) {
      throw new CacheException(Cause.TIMEOUT, "the bucket's region is not known yet: " + e);
    } catch (IOException e) {
      Log.warnOnce("region", "Taking " + fs.getUri() + " to be in " + FIRST_REGION
          + ". If it is not, set fs.s3a.endpoint.region. " + e.getMessage());
      return FIRST_REGION;
    }
  }

  /** Gives back its share in the credential providers. */
  public void close() {
    providers.close();
  }
}
