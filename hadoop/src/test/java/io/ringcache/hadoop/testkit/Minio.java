package io.ringcache.hadoop.testkit;

import static java.util.stream.Collectors.toMap;

import java.io.File;
import java.net.URI;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.StaticCredentialsProvider;
import software.amazon.awssdk.core.sync.RequestBody;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.services.s3.S3Client;
import software.amazon.awssdk.services.sts.StsClient;
import software.amazon.awssdk.services.sts.model.Credentials;

/**
 * A real S3 server, from scripts/minio. Every client is given its endpoint, region and keys, so
 * that no SDK goes looking for them.
 */
public final class Minio {
  /** Private, unlike the script's own "tests". */
  public static final String BUCKET = "lake";
  /** The variables with which a node reaches it. */
  public static final Map<String, String> ENVIRONMENT = start();
  public static final String ENDPOINT = ENVIRONMENT.get("AWS_ENDPOINT_URL");

  private static final String PROVIDERS = "org.apache.hadoop.fs.s3a.";
  private static final StaticCredentialsProvider ROOT = StaticCredentialsProvider.create(
      AwsBasicCredentials.create(
          ENVIRONMENT.get("AWS_ACCESS_KEY_ID"), ENVIRONMENT.get("AWS_SECRET_ACCESS_KEY")));
  private static final S3Client CLIENT = S3Client.builder().endpointOverride(URI.create(ENDPOINT))
      .region(Region.US_EAST_1).credentialsProvider(ROOT).forcePathStyle(true).build();

  static {
    CLIENT.createBucket(request -> request.bucket(BUCKET));
  }

  private Minio() {
  }

  private static Map<String, String> start() {
    Runtime.getRuntime().addShutdownHook(new Thread(() -> script("stop")));
    script("stop");
    script("start");
    return script("env").lines().map(line -> line.substring("export ".length()).split("=", 2))
        .collect(toMap(pair -> pair[0], pair -> pair[1]));
  }

  private static String script(String command) {
    return Programs.run(Map.of("RINGCACHE_MINIO_DIR", new File("target/minio").getAbsolutePath()),
        "../scripts/minio", command).text();
  }

  public static void put(String bucket, String key, byte[] content) {
    CLIENT.putObject(request -> request.bucket(bucket).key(key), RequestBody.fromBytes(content));
  }

  /** S3A's settings for a job that may do anything. */
  public static Configuration asRoot(Configuration conf) {
    conf.set("fs.s3a.endpoint", ENDPOINT);
    conf.set("fs.s3a.endpoint.region", Region.US_EAST_1.id());
    conf.setBoolean("fs.s3a.path.style.access", true);
    conf.set("fs.s3a.aws.credentials.provider", PROVIDERS + "SimpleAWSCredentialsProvider");
    conf.set("fs.s3a.access.key", ROOT.resolveCredentials().accessKeyId());
    conf.set("fs.s3a.secret.key", ROOT.resolveCredentials().secretAccessKey());
    return conf;
  }

  public static Configuration asAnonymous(Configuration conf) {
    asRoot(conf).set(
        "fs.s3a.aws.credentials.provider", PROVIDERS + "AnonymousAWSCredentialsProvider");
    return conf;
  }

  /** With temporary keys that list the whole bucket, but read only under {@code folder}. */
  public static Configuration asReaderOf(String folder, Configuration conf) {
    String policy = """
        {"Version": "2012-10-17", "Statement": [
          {"Effect": "Allow", "Action": "s3:ListBucket", "Resource": "arn:aws:s3:::%1$s"},
          {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::%1$s/%2$s/*"}]}
        """.formatted(BUCKET, folder);
    try (StsClient sts = StsClient.builder().endpointOverride(URI.create(ENDPOINT))
        .region(Region.US_EAST_1).credentialsProvider(ROOT).build()) {
      Credentials keys = sts.assumeRole(request -> request.policy(policy)).credentials();
      asRoot(conf).set(
          "fs.s3a.aws.credentials.provider", PROVIDERS + "TemporaryAWSCredentialsProvider");
      conf.set("fs.s3a.access.key", keys.accessKeyId());
      conf.set("fs.s3a.secret.key", keys.secretAccessKey());
      conf.set("fs.s3a.session.token", keys.sessionToken());
      return conf;
    }
  }
}
