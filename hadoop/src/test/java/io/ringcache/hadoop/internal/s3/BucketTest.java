package io.ringcache.hadoop.internal.s3;

import static org.assertj.core.api.Assertions.assertThat;

import java.net.URI;
import java.time.Clock;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneOffset;
import org.apache.hadoop.conf.Configuration;
import org.junit.Test;
import software.amazon.awssdk.auth.credentials.AwsSessionCredentials;
import software.amazon.awssdk.http.SdkHttpMethod;
import software.amazon.awssdk.http.SdkHttpRequest;
import software.amazon.awssdk.http.auth.aws.signer.AwsV4FamilyHttpSigner.AuthLocation;
import software.amazon.awssdk.http.auth.aws.signer.AwsV4HttpSigner;

/** Addresses and signatures for Amazon's own endpoints, which no test contacts. */
public class BucketTest {
  @Test
  public void theEndpointAndRegionFollowS3AsSettings() {
    for (String[] row : new String[][] {
        {"", "eu-north-1", "https://s3.eu-north-1.amazonaws.com", "eu-north-1"},
        {"s3.amazonaws.com", "", "https://s3.null.amazonaws.com", null},
        {"s3.us-gov-west-1.amazonaws.com", "", "https://s3.us-gov-west-1.amazonaws.com",
            "us-gov-west-1"},
        {"https://s3-eu-west-1.amazonaws.com", "", "https://s3-eu-west-1.amazonaws.com",
            "eu-west-1"},
        {" http://store:9000/ ", "", "http://store:9000/", null}}) {
      Configuration conf = new Configuration(false);
      conf.set("fs.s3a.endpoint", row[0]);
      conf.set("fs.s3a.endpoint.region", row[1]);
      assertThat(Bucket.configuredRegion(conf)).isEqualTo(row[3]);
      assertThat(Bucket.endpoint(conf, row[3])).hasToString(row[2]);
    }
  }

  @Test
  public void theSignatureIsTheOneThatAmazonsSdkMakes() throws Exception {
    Instant now = Instant.parse("2026-03-04T05:06:07Z");
    URI ours = URI.create(Presigner.get(URI.create("https://S3.eu-west-1.amazonaws.com:443/"),
        "eu-west-1", "/lake/a b/ü+*~%.orc", new AwsKeys("id", "secret", "a/b+c="), now));
    String url = "https://s3.eu-west-1.amazonaws.com/lake/a%20b/%C3%BC%2B%2A~%25.orc";
    assertThat(ours.toString()).startsWith(url + "?");
    SdkHttpRequest theirs = AwsV4HttpSigner.create().sign(request -> request
        .identity(AwsSessionCredentials.create("id", "secret", "a/b+c="))
        .request(SdkHttpRequest.builder().method(SdkHttpMethod.GET).uri(url).build())
        .putProperty(AwsV4HttpSigner.SERVICE_SIGNING_NAME, "s3")
        .putProperty(AwsV4HttpSigner.REGION_NAME, "eu-west-1")
        .putProperty(AwsV4HttpSigner.AUTH_LOCATION, AuthLocation.QUERY_STRING)
        .putProperty(AwsV4HttpSigner.EXPIRATION_DURATION,
            Duration.ofSeconds(Presigner.LIFE_SECONDS))
        .putProperty(AwsV4HttpSigner.DOUBLE_URL_ENCODE, false)
        .putProperty(AwsV4HttpSigner.PAYLOAD_SIGNING_ENABLED, false)
        .putProperty(AwsV4HttpSigner.SIGNING_CLOCK, Clock.fixed(now, ZoneOffset.UTC))).request();
    assertThat(ours.getRawQuery().split("&"))
        .containsExactlyInAnyOrder(theirs.getUri().getRawQuery().split("&"));
  }
}
