package io.ringcache.hadoop;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.protocol.Target;
import io.ringcache.hadoop.internal.stream.CachedInputStream;
import io.ringcache.hadoop.internal.transport.Connection;
import java.io.DataOutputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.security.AccessControlException;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;

/** A job that {@link KerberosIT} runs on Java 8. Its arguments are steps; each prints a line. */
public final class SecureJob {
  private static final Configuration CONF = new Configuration();

  private SecureJob() {
  }

  public static void main(String[] steps) throws Exception {
    System.out.println("java " + System.getProperty("java.specification.version"));
    for (String step : steps) {
      String[] words = step.split(" ");
      System.out.println(words[0] + " " + run(words[0], words[1]));
    }
  }

  private static String run(String verb, String argument) throws Exception {
    switch (verb) {
      case "keytab":
        UserGroupInformation.loginUserFromKeytab(argument, System.getenv("KEYTAB"));
        return "done";
      case "create":
        return create(new Path(argument));
      case "save-token":
        return saveToken(argument);
      case "read":
        return read(new Path(argument));
      case "claim":
        return claim(new Path(argument));
      default:
        throw new IllegalArgumentException(verb);
    }
  }

  /** A file that holds its name, which is also that of the only user who may read it. */
  private static String create(Path path) throws IOException {
    FileSystem fs = FileSystem.get(CONF);
    try (FSDataOutputStream out = fs.create(path)) {
      out.writeUTF(path.getName());
    }
    fs.setOwner(path, path.getName(), null);
    fs.setPermission(path, new FsPermission("600"));
    return "done";
  }

  private static String saveToken(String file) throws IOException {
    Credentials tokens = new Credentials();
    FileSystem.get(CONF).addDelegationTokens("yarn", tokens);
    try (DataOutputStream out = new DataOutputStream(new FileOutputStream(file))) {
      tokens.writeTokenStorageToStream(out);
    }
    return "done";
  }

  private static String read(Path path) throws IOException {
    try (FSDataInputStream in = FileSystem.get(CONF).open(path)) {
      String text = in.readUTF();
      return in.getWrappedStream() instanceof CachedInputStream
          && ((CachedInputStream) in.getWrappedStream()).file.isServed()
          ? text + " cached" : text + " from HDFS";
    } catch (AccessControlException e) {
      return "denied";
    }
  }

  /** Asks the node for a file in its owner's name, without the jar's own checks. */
  private static String claim(Path path) throws Exception {
    Settings settings = new Settings(CONF, true);
    Connection connection = new Connection(settings.servers.get(0), settings);
    try {
      connection.open(new Target(path.getName(), "", path.toString()), 0, null, "");
      return "allowed";
    } catch (CacheException e) {
      return e.reason().label();
    } finally {
      connection.close();
    }
  }
}
