package io.ringcache.hadoop;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.EnumSet;
import java.util.List;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.Options;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.client.HdfsDataOutputStream;
import org.apache.hadoop.util.Progressable;

/**
 * HDFS, noting which paths this JVM changes. A server may answer an open from metadata that it
 * holds; for these paths it is told not to, so that a writer sees its own change.
 *
 * <p>No signature here may name a class that Hadoop 2.7 lacks, or reflection would fail there.
 */
abstract class WriteTrackingFileSystem extends DistributedFileSystem {
  private static final WrittenPaths WRITTEN = new WrittenPaths();

  static boolean wasWrittenHere(String path) {
    return WRITTEN.covers(path);
  }

  private Path written(Path path) {
    if (path != null) {
      WRITTEN.add(fixRelativePart(path).toUri().getPath());
    }
    return path;
  }

  /** Only writers ask this, and it is the one call that Hadoop 3's file builders always make. */
  @Override
  public short getDefaultReplication(Path path) {
    return super.getDefaultReplication(written(path));
  }

  @Override
  public FSDataOutputStream create(Path path, FsPermission permission, EnumSet<CreateFlag> flags,
      int bufferSize, short replication, long blockSize, Progressable progress,
      Options.ChecksumOpt checksum) throws IOException {
    return super.create(
        written(path), permission, flags, bufferSize, replication, blockSize, progress, checksum);
  }

  @Override
  public HdfsDataOutputStream create(Path path, FsPermission permission, boolean overwrite,
      int bufferSize, short replication, long blockSize, Progressable progress,
      InetSocketAddress[] favoredNodes) throws IOException {
    return super.create(written(path), permission, overwrite, bufferSize, replication, blockSize,
        progress, favoredNodes);
  }

  @Override
  public FSDataOutputStream createNonRecursive(Path path, FsPermission permission,
      EnumSet<CreateFlag> flags, int bufferSize, short replication, long blockSize,
      Progressable progress) throws IOException {
    return super.createNonRecursive(
        written(path), permission, flags, bufferSize, replication, blockSize, progress);
  }

  @Override
  public FSDataOutputStream append(Path path, EnumSet<CreateFlag> flags, int bufferSize,
      Progressable progress) throws IOException {
    return super.append(written(path), flags, bufferSize, progress);
  }

  @Override
  public FSDataOutputStream append(Path path, EnumSet<CreateFlag> flags, int bufferSize,
      Progressable progress, InetSocketAddress[] favoredNodes) throws IOException {
    return super.append(written(path), flags, bufferSize, progress, favoredNodes);
  }

  @Override
  public boolean truncate(Path path, long length) throws IOException {
    return super.truncate(written(path), length);
  }

  @Override
  public void concat(Path target, Path[] sources) throws IOException {
    for (Path source : sources) {
      written(source);
    }
    super.concat(written(target), sources);
  }

  @Override
  public boolean rename(Path from, Path to) throws IOException {
    return super.rename(written(from), written(to));
  }

  @Override
  @SuppressWarnings("deprecation") // Only FileSystem's protected version of it is deprecated.
  public void rename(Path from, Path to, Options.Rename... options) throws IOException {
    super.rename(written(from), written(to), options);
  }

  @Override
  public boolean delete(Path path, boolean recursive) throws IOException {
    return super.delete(written(path), recursive);
  }

  @Override
  public void setPermission(Path path, FsPermission permission) throws IOException {
    super.setPermission(written(path), permission);
  }

  @Override
  public void setOwner(Path path, String user, String group) throws IOException {
    super.setOwner(written(path), user, group);
  }

  @Override
  public void setAcl(Path path, List<AclEntry> entries) throws IOException {
    super.setAcl(written(path), entries);
  }

  @Override
  public void modifyAclEntries(Path path, List<AclEntry> entries) throws IOException {
    super.modifyAclEntries(written(path), entries);
  }

  @Override
  public void removeAclEntries(Path path, List<AclEntry> entries) throws IOException {
    super.removeAclEntries(written(path), entries);
  }

  @Override
  public void removeAcl(Path path) throws IOException {
    super.removeAcl(written(path));
  }
}
