package io.ringcache.hadoop.internal.s3;

import java.lang.reflect.Method;

/** The keys that a job signs with at this moment. */
final class AwsKeys {
  /** Null for an anonymous job. */
  final String id;
  final String secret;
  /** Null unless the keys are temporary. */
  final String sessionToken;

  AwsKeys(String id, String secret, String sessionToken) {
    this.id = id;
    this.secret = secret;
    this.sessionToken = sessionToken;
  }

  /** Asks S3A's providers by reflection: Hadoop 3.3 has version 1 of the SDK, and 3.4 version 2. */
  static AwsKeys from(Object providers) throws ReflectiveOperationException {
    for (Class<?> kind : providers.getClass().getInterfaces()) {
      if ("AWSCredentialsProvider".equals(kind.getSimpleName())) {
        return from(providers, kind.getMethod("getCredentials"), "AWSSessionCredentials",
            "getAWSAccessKeyId", "getAWSSecretKey", "getSessionToken");
      }
    }
    return from(providers, providers.getClass().getMethod("resolveCredentials"),
        "AwsSessionCredentials", "accessKeyId", "secretAccessKey", "sessionToken");
  }

  private static AwsKeys from(Object providers, Method resolve, String sessionClass, String id,
      String secret, String token) throws ReflectiveOperationException {
    Object keys = resolve.invoke(providers);
    Class<?> basic = resolve.getReturnType();
    Class<?> session = Class.forName(
        basic.getPackage().getName() + "." + sessionClass, false, basic.getClassLoader());
    return new AwsKeys((String) basic.getMethod(id).invoke(keys),
        (String) basic.getMethod(secret).invoke(keys),
        session.isInstance(keys) ? (String) session.getMethod(token).invoke(keys) : null);
  }
}
