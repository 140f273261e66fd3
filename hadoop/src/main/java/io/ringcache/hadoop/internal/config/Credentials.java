package io.ringcache.hadoop.internal.config;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import java.io.ByteArrayInputStream;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.util.Arrays;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.TrustManagerFactory;
import org.apache.hadoop.conf.Configuration;

/**
 * What the jar proves itself with, and what it trusts. A job's settings are shown in many places,
 * so they hold only paths. The files are read for each new connection, and can be replaced at any
 * time.
 */
public final class Credentials {
  public static final String TOKEN_FILE = "fs.ringcache.token.file";
  public static final String CA_FILE = "fs.ringcache.tls.ca.file";

  private static final int MAX_TOKEN_BYTES = 1024;
  private static final int MAX_FILE_BYTES = 16 << 20;

  /** Each is empty if it is not set. */
  private final String tokenFile;
  private final String caFile;
  private String loadedCertificates;
  private SSLContext context;

  Credentials(Configuration conf) {
    tokenFile = conf.getTrimmed(TOKEN_FILE, "");
    caFile = conf.getTrimmed(CA_FILE, "");
    if (tokenFile.matches("ringcache\\..+\\.\\p{XDigit}{64}")) {
      throw new IllegalArgumentException(TOKEN_FILE + " must name a file, and not hold the token");
    }
  }

  /** Empty if there is none. */
  public byte[] token() throws CacheException {
    if (tokenFile.isEmpty()) {
      return new byte[0];
    }
    byte[][] lines = Arrays.stream(read(TOKEN_FILE, tokenFile).split("[\r\n]")).map(String::trim)
        .filter(line -> !line.isEmpty() && !line.startsWith("#"))
        .map(line -> line.getBytes(UTF_8)).toArray(byte[][]::new);
    if (lines.length != 1 || lines[0].length > MAX_TOKEN_BYTES) {
      throw unusable(TOKEN_FILE, tokenFile, "it must hold the token, alone on one line of UTF-8");
    }
    return lines[0];
  }

  boolean hasToken() {
    return !tokenFile.isEmpty();
  }

  boolean requiresTls() {
    return !caFile.isEmpty();
  }

  /** An engine that accepts only a certificate for {@code host}. */
  synchronized SSLEngine newEngine(String host, int port) throws CacheException {
    String caCertificates = read(CA_FILE, caFile);
    if (!caCertificates.equals(loadedCertificates)) {
      try {
        context = contextFor(caCertificates);
        loadedCertificates = caCertificates;
      } catch (GeneralSecurityException | IOException e) {
        throw unusable(CA_FILE, caFile, "it must hold certificates in PEM form");
      }
    }
    SSLEngine engine = context.createSSLEngine(host, port);
    engine.setUseClientMode(true);
    SSLParameters parameters = engine.getSSLParameters();
    parameters.setEndpointIdentificationAlgorithm("HTTPS");
    engine.setSSLParameters(parameters);
    return engine;
  }

  private static SSLContext contextFor(String pem) throws GeneralSecurityException, IOException {
    KeyStore store = KeyStore.getInstance("JKS");
    store.load(null, null);
    for (Certificate certificate : CertificateFactory.getInstance("X.509")
        .generateCertificates(new ByteArrayInputStream(pem.getBytes(UTF_8)))) {
      store.setCertificateEntry(Integer.toString(store.size()), certificate);
    }
    if (store.size() == 0) {
      throw new GeneralSecurityException("no certificate");
    }
    TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
    trust.init(store);
    SSLContext made = SSLContext.getInstance("TLS");
    made.init(null, trust.getTrustManagers(), null);
    return made;
  }

  public CacheException handshakeFailed(IOException cause) {
    return new CacheException(Cause.UNAUTHENTICATED, "the server must speak TLS, with a certificate"
        + " for its address from a CA in " + caFile + ": " + cause.getMessage());
  }

  private static String read(String key, String name) throws CacheException {
    File file = new File(name);
    if (!file.isFile() || file.length() > MAX_FILE_BYTES) {
      throw unusable(key, name, "there is no such file, or it is over 16 MiB");
    }
    try {
      return new String(Files.readAllBytes(file.toPath()), UTF_8).replace("\ufeff", "");
    } catch (IOException e) {
      throw unusable(key, name, e.toString());
    }
  }

  private static CacheException unusable(String key, String name, String why) {
    return new CacheException(Cause.UNAUTHENTICATED,
        "cannot use " + name + " (" + key + "): " + why);
  }

  /** Equal for equal settings. */
  @Override
  public String toString() {
    return tokenFile + '\0' + caFile;
  }
}
