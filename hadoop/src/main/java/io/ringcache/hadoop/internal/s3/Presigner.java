package io.ringcache.hadoop.internal.s3;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigInteger;
import java.net.URI;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.Locale;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

/** Signs a GET in its query, by AWS's Signature Version 4. The two SDKs share no way to do it. */
final class Presigner {
  /** The node sends it at once. This allows for a clock that is behind the store's. */
  static final int LIFE_SECONDS = 900;

  private static final String ALGORITHM = "AWS4-HMAC-SHA256";
  private static final String HMAC = "HmacSHA256";
  private static final char[] HEX = "0123456789ABCDEF".toCharArray();
  private static final DateTimeFormatter TIME =
      DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmss'Z'", Locale.ROOT).withZone(ZoneOffset.UTC);

  private Presigner() {
  }

  /** {@code path} is literal, and lies under the endpoint. Anonymous keys give a plain URL. */
  static String get(URI endpoint, String region, String path, AwsKeys keys, Instant now)
      throws GeneralSecurityException {
    int usualPort = "https".equals(endpoint.getScheme()) ? 443 : 80;
    String host = endpoint.getRawAuthority().toLowerCase(Locale.ROOT)
        .replaceFirst(":" + usualPort + "$", "");
    String encodedPath = endpoint.getRawPath().replaceFirst("/+$", "") + encode(path, true);
    String url = endpoint.getScheme() + "://" + host + encodedPath;
    if (keys.id == null) {
      return url;
    }
    String time = TIME.format(now);
    String scope = time.substring(0, 8) + "/" + region + "/s3/aws4_request";
    String query = "X-Amz-Algorithm=" + ALGORITHM
        + "&X-Amz-Credential=" + encode(keys.id + "/" + scope, false)
        + "&X-Amz-Date=" + time + "&X-Amz-Expires=" + LIFE_SECONDS
        + (keys.sessionToken == null
            ? "" : "&X-Amz-Security-Token=" + encode(keys.sessionToken, false))
        + "&X-Amz-SignedHeaders=host";
    String request = String.join("\n",
        "GET", encodedPath, query, "host:" + host, "", "host", "UNSIGNED-PAYLOAD");
    byte[] key = ("AWS4" + keys.secret).getBytes(UTF_8);
    for (String part : scope.split("/")) {
      key = hmac(key, part);
    }
    String digest = hex(MessageDigest.getInstance("SHA-256").digest(request.getBytes(UTF_8)));
    String signature = hex(hmac(key, String.join("\n", ALGORITHM, time, scope, digest)));
    return url + "?" + query + "&X-Amz-Signature=" + signature;
  }

  private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
    Mac mac = Mac.getInstance(HMAC);
    mac.init(new SecretKeySpec(key, HMAC));
    return mac.doFinal(text.getBytes(UTF_8));
  }

  private static String hex(byte[] hash) {
    return String.format("%064x", new BigInteger(1, hash));
  }

  /** URLEncoder differs in spaces, stars and tildes. */
  private static String encode(String text, boolean keepsSlashes) {
    StringBuilder encoded = new StringBuilder();
    for (byte next : text.getBytes(UTF_8)) {
      if (next > 0 && (Character.isLetterOrDigit(next) || "-._~".indexOf(next) >= 0)
          || next == '/' && keepsSlashes) {
        encoded.append((char) next);
      } else {
        encoded.append('%').append(HEX[next >> 4 & 15]).append(HEX[next & 15]);
      }
    }
    return encoded.toString();
  }
}
