package io.ringcache.hadoop.internal.fs;

import io.ringcache.hadoop.internal.common.HadoopVersion;
import java.io.IOException;
import java.net.URI;
import java.util.Arrays;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;

/** ViewFs is put over hdfs:// by the same setting as the jar, which must not displace it. */
public final class MountTable {
  static final String IGNORE = "fs.ringcache.ignore.mount.table";
  public static final String TARGET_IMPL = "fs.viewfs.overload.scheme.target.hdfs.impl";

  private static final String IMPL = "fs.hdfs.impl";
  private static final String VIEW = "org.apache.hadoop.hdfs.ViewDistributedFileSystem";
  private static final String OVERLOAD = "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme";
  private static final String PREFIX = "fs.viewfs.mounttable.";

  private MountTable() {
  }

  /**
   * Says whether ViewFs serves this URI, with {@code jarClass} under it. It is then in Hadoop's
   * cache, which returns it in place of the file system that is being initialized, and closes that.
   * Throws where a mount table would be lost.
   */
  public static boolean takesOver(URI uri, Configuration conf, String jarClass) throws IOException {
    if (!HadoopVersion.HAS_VIEWFS_OVERLOAD || !jarClass.equals(conf.getTrimmed(IMPL))
        || conf.getBoolean(IGNORE, false) || !exists(uri, conf)) {
      return false;
    }
    Configuration site = new Configuration();
    site.setClassLoader(conf.getClassLoader());
    String displaced = site.getTrimmed(IMPL, "");
    if (VIEW.equals(displaced) || OVERLOAD.equals(displaced)) {
      if (!isForHadoopsCache(conf)) {
        throw refusal(uri, displaced, jarClass);
      }
      Configuration view = new Configuration(conf);
      view.set(IMPL, displaced);
      view.set(TARGET_IMPL, jarClass);
      FileSystem.get(uri, view);
      return true;
    }
    // A table may be meant for viewfs:// alone, under the nameservice's name.
    if (exists(uri, site) && !jarClass.equals(displaced)
        || "viewfs".equals(FileSystem.getDefaultUri(conf).getScheme())) {
      return false;
    }
    throw refusal(uri, VIEW, jarClass);
  }

  private static boolean exists(URI uri, Configuration conf) {
    String byHost = PREFIX + uri.getHost() + ".link";
    String byAuthority = PREFIX + uri.getAuthority() + ".link";
    for (Map.Entry<String, String> setting : conf) {
      if (setting.getKey().startsWith(byHost) || setting.getKey().startsWith(byAuthority)) {
        return true;
      }
    }
    return conf.get(PREFIX + "path") != null;
  }

  /** True under {@code FileSystem.get}, and false under {@code FileSystem.newInstance}. */
  private static boolean isForHadoopsCache(Configuration conf) {
    return !conf.getBoolean(IMPL + ".disable.cache", false)
        && Arrays.stream(new Throwable().getStackTrace())
            .filter(frame -> frame.getClassName().equals(FileSystem.class.getName() + "$Cache"))
            .map(StackTraceElement::getMethodName).filter(name -> !"getInternal".equals(name))
            .findFirst().filter("get"::equals).isPresent();
  }

  private static IOException refusal(URI uri, String viewClass, String jarClass) {
    return new IOException("hdfs://" + uri.getAuthority() + " has a ViewFs mount table, which "
        + IMPL + "=" + jarClass + " would drop. Set " + IMPL + "=" + viewClass + " and "
        + TARGET_IMPL + "=" + jarClass + ". If the table is only for viewfs://, set " + IGNORE
        + "=true.");
  }
}
