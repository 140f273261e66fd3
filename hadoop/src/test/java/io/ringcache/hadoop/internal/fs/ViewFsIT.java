package io.ringcache.hadoop.internal.fs;

import static io.ringcache.hadoop.testkit.TestSupport.readAll;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ringcache.hadoop.CachingFileSystem;
import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Server;
import java.io.File;
import java.io.IOException;
import java.io.OutputStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.security.PrivilegedExceptionAction;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme;
import org.apache.hadoop.hdfs.ViewDistributedFileSystem;
import org.apache.hadoop.security.UserGroupInformation;
import org.junit.BeforeClass;
import org.junit.ClassRule;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

/** The jar's setting on a host whose core-site.xml has a mount table for the nameservice. */
public class ViewFsIT {
  @ClassRule
  public static final Server SERVER = new Server();

  private static final Path PATH = new Path("/view/f");
  private static final byte LEFT_BEHIND = 1;
  private static final byte MOUNTED = 2;

  @Rule
  public final TemporaryFolder site = new TemporaryFolder();

  @BeforeClass
  public static void writeFiles() throws IOException {
    Hdfs.write(Hdfs.direct(), "/view/f", new byte[] {LEFT_BEHIND});
    Hdfs.write(Hdfs.direct(), "/view-moved/f", new byte[] {MOUNTED});
  }

  /** A job's settings, which name the jar, over a core-site.xml that names {@code siteImpl}. */
  private Configuration conf(Class<?> siteImpl) throws IOException {
    Configuration core = new Configuration(false);
    String table = "fs.viewfs.mounttable." + Hdfs.URI_OF_ROOT.getHost();
    core.set(table + ".link./view", Hdfs.URI_OF_ROOT + "/view-moved");
    core.set(table + ".linkFallback", Hdfs.URI_OF_ROOT + "/");
    if (siteImpl != null) {
      core.set("fs.hdfs.impl", siteImpl.getName());
    }
    File directory = site.newFolder();
    try (OutputStream out = Files.newOutputStream(directory.toPath().resolve("core-site.xml"))) {
      core.writeXml(out);
    }
    Configuration conf = SERVER.conf();
    conf.setClassLoader(new URLClassLoader(new URL[] {directory.toURI().toURL()}) {
      @Override
      public URL getResource(String name) {
        return "core-site.xml".equals(name) ? findResource(name) : super.getResource(name);
      }
    });
    conf.reloadConfiguration();
    return conf;
  }

  /** As a new user, whose place in Hadoop's cache is empty. */
  private static byte readThroughCache(Configuration conf) throws Exception {
    PrivilegedExceptionAction<Byte> read = () -> {
      try (FileSystem fs = FileSystem.get(Hdfs.URI_OF_ROOT, conf)) {
        return readAll(fs, PATH, true)[0];
      }
    };
    return UserGroupInformation.createRemoteUser("ana").doAs(read);
  }

  @Test
  public void theHostsViewFsStaysOnTopAndItsTargetsAreCached() throws Exception {
    assertThat(readThroughCache(conf(ViewDistributedFileSystem.class))).isEqualTo(MOUNTED);
    assertThat(readThroughCache(conf(ViewFileSystemOverloadScheme.class))).isEqualTo(MOUNTED);
  }

  @Test
  public void aTableThatWasNeverOverHdfsIsLeftAlone() throws Exception {
    assertThat(readThroughCache(conf(null))).isEqualTo(LEFT_BEHIND);
    Configuration edited = conf(CachingFileSystem.class);
    edited.setBoolean(MountTable.IGNORE, true);
    assertThat(readThroughCache(edited)).isEqualTo(LEFT_BEHIND);
  }

  @Test
  public void whereTheTableWouldBeLostTheSettingsThatWorkAreNamed() throws Exception {
    Configuration edited = conf(CachingFileSystem.class);
    assertThatThrownBy(() -> readThroughCache(edited)).hasMessageContaining(MountTable.TARGET_IMPL);
    Configuration conf = conf(ViewDistributedFileSystem.class);
    assertThatThrownBy(() -> Hdfs.as("ana", conf)).hasMessageContaining(MountTable.TARGET_IMPL);

    conf.set("fs.hdfs.impl", ViewDistributedFileSystem.class.getName());
    conf.set(MountTable.TARGET_IMPL, CachingFileSystem.class.getName());
    try (FileSystem fs = Hdfs.as("ana", conf)) {
      assertThat(readAll(fs, PATH, true)).containsExactly(MOUNTED);
    }
  }
}
