package io.ringcache.hadoop;

import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.TestSupport;
import java.io.Closeable;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.Options;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;

/** Makes seeded changes to a few files in HDFS, and keeps what each has held. */
final class RandomWriter implements Closeable {
  private static final int BLOCK_BYTES = 320 << 10;

  private final DistributedFileSystem hdfs = (DistributedFileSystem) Hdfs.direct();
  private final Random random;
  private final Path plain;
  private final Path snapshotted;
  private final Map<Path, Inode> files = new TreeMap<>();
  private final Map<Path, Inode> snapshots = new TreeMap<>();

  /** A file, under whichever name. */
  static final class Inode {
    /** Its content after each change, oldest first. */
    final List<byte[]> versions = new ArrayList<>(List.of(new byte[0]));
    /** Files that were concatenated onto it. */
    final List<Inode> absorbed = new ArrayList<>();
    /** Its blocks are another file's now, and that file has been truncated. */
    boolean isOverwritten;
    FSDataOutputStream writer;

    byte[] content() {
      return versions.get(versions.size() - 1);
    }
  }

  RandomWriter(Path root, Random random) throws IOException {
    this.random = random;
    plain = new Path(root, "plain");
    snapshotted = new Path(root, "snapshotted");
    hdfs.mkdirs(plain);
    hdfs.mkdirs(snapshotted);
  }

  /** A name that may or may not exist, now and then in a snapshot. */
  Path anyPath() {
    return !snapshots.isEmpty() && random.nextInt(6) == 0
        ? new ArrayList<>(snapshots.keySet()).get(random.nextInt(snapshots.size())) : livePath();
  }

  /** Null if there is no such file. */
  Inode at(Path path) {
    return files.getOrDefault(path, snapshots.get(path));
  }

  private Path livePath() {
    return new Path(random.nextInt(5) < 3 ? plain : snapshotted, "f" + random.nextInt(3));
  }

  /** Makes one change, and describes it. */
  String change() throws Exception {
    Path path = livePath();
    Inode file = files.get(path);
    if (file == null) {
      return create(path);
    }
    if (file.writer != null) {
      return write(path, file, random.nextInt(4) == 0);
    }
    file.versions.add(file.content());
    return switch (random.nextInt(14)) {
      case 0 -> create(path);
      case 1, 2, 3 -> {
        // After a concat, HDFS's client misplaces the checksums of an append within the last block.
        file.writer = hdfs.append(path, file.absorbed.isEmpty() ? EnumSet.of(CreateFlag.APPEND)
            : EnumSet.of(CreateFlag.APPEND, CreateFlag.NEW_BLOCK), 4096, null);
        yield "append, " + write(path, file, random.nextInt(3) == 0);
      }
      case 4, 5 -> truncate(path, file, random.nextInt(file.content().length + 1));
      case 6, 7 -> concat(path, new Path(plain, "f" + random.nextInt(3)));
      case 8, 9 -> rename(path, livePath());
      case 10, 11 -> {
        FsPermission mode = new FsPermission(random.nextInt(3) == 0 ? "600" : "644");
        hdfs.setPermission(path, mode);
        yield "chmod " + mode + " " + path;
      }
      case 12 -> snapshot();
      default -> {
        hdfs.delete(path, false);
        files.remove(path);
        Hdfs.heartbeat();
        yield "delete " + path;
      }
    };
  }

  private String create(Path path) throws IOException {
    Inode file = new Inode();
    file.writer = hdfs.create(path, true, 4096, (short) 1, BLOCK_BYTES);
    files.put(path, file);
    return "create, " + write(path, file, random.nextInt(5) == 0);
  }

  private String write(Path path, Inode file, boolean staysOpen) throws IOException {
    byte[] bytes = TestSupport.randomBytes(
        random.nextInt(random.nextInt(4) == 0 ? 3 : 2 * BLOCK_BYTES), random.nextLong());
    file.writer.write(bytes);
    file.versions.add(join(file.content(), bytes));
    if (staysOpen) {
      file.writer.hflush();
    } else {
      finish(file);
    }
    return "write " + bytes.length + (staysOpen ? ", hflush " : ", close ") + path;
  }

  private String truncate(Path path, Inode file, int length) throws Exception {
    int cut = random.nextInt(4) == 0 ? length - length % BLOCK_BYTES : length;
    Hdfs.truncate(path, cut);
    file.versions.add(Arrays.copyOf(file.content(), cut));
    file.absorbed.forEach(source -> source.isOverwritten = true);
    return "truncate to " + cut + " " + path;
  }

  private String concat(Path path, Path from) throws IOException {
    Inode target = files.get(path);
    Inode source = files.get(from);
    if (source == null || source == target || source.writer != null || source.content().length == 0
        || !path.getParent().equals(plain)) {
      return "nothing";
    }
    hdfs.concat(path, new Path[] {from});
    files.remove(from);
    target.versions.add(join(target.content(), source.content()));
    target.absorbed.add(source);
    target.absorbed.addAll(source.absorbed);
    return "concat " + from + " onto " + path;
  }

  private String rename(Path from, Path to) throws IOException {
    // HDFS cannot concatenate a file that a snapshot holds, so none leaves that directory.
    if (from.equals(to) || from.getParent().equals(snapshotted) && to.getParent().equals(plain)) {
      return "nothing";
    }
    finish(files.get(to));
    hdfs.rename(from, to, Options.Rename.OVERWRITE);
    files.put(to, files.remove(from));
    return "rename " + from + " to " + to;
  }

  private String snapshot() throws IOException {
    close();
    Path snapshot = Hdfs.snapshot(snapshotted);
    files.forEach((path, file) -> {
      if (path.getParent().equals(snapshotted)) {
        Inode copy = new Inode();
        copy.versions.add(file.content());
        snapshots.put(new Path(snapshot, path.getName()), copy);
      }
    });
    return "snapshot " + snapshot;
  }

  private static void finish(Inode file) throws IOException {
    if (file != null && file.writer != null) {
      file.writer.close();
      file.writer = null;
    }
  }

  private static byte[] join(byte[] head, byte[] tail) {
    byte[] both = Arrays.copyOf(head, head.length + tail.length);
    System.arraycopy(tail, 0, both, head.length, tail.length);
    return both;
  }

  /** Closes the files that are being written. */
  @Override
  public void close() throws IOException {
    for (Inode file : files.values()) {
      finish(file);
    }
  }
}
