package peers;

import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IOUtils;

/** The same reads, whichever file system is under them. Opens and closes are timed too. */
final class Workloads {
  private static final int BLOCK = 1 << 20;

  private final FileSystem fs;
  private final Map<String, List<Read>> traces = new HashMap<>();
  private byte[] buffer = new byte[BLOCK];

  private static final class Read {
    final String file;
    final long offset;
    final int length;
    final boolean endsFile;

    Read(String file, long offset, int length, boolean endsFile) {
      this.file = file;
      this.offset = offset;
      this.length = length;
      this.endsFile = endsFile;
    }
  }

  Workloads(FileSystem fs) {
    this.fs = fs;
  }

  /** Copies the start of a local file, unless that has been done. */
  Measurement put(Path path, long length, String local) throws IOException {
    if (!fs.exists(path) || fs.getFileStatus(path).getLen() != length) {
      try (InputStream in = new FileInputStream(local); OutputStream out = fs.create(path)) {
        IOUtils.copyBytes(in, out, length, false);
      }
    }
    return new Measurement();
  }

  Measurement scan(Path path, long length) throws IOException {
    Measurement total = new Measurement();
    try (FSDataInputStream in = fs.open(path)) {
      for (long left = length; left > 0; left -= BLOCK) {
        int bytes = (int) Math.min(left, BLOCK);
        in.readFully(buffer, 0, bytes);
        total.add(buffer, bytes);
      }
    }
    return total;
  }

  /** Reads each block at most once, in random order, until the time or the file runs out. */
  Measurement shuffled(Path path, int threads, double seconds) throws Exception {
    List<Long> offsets = new ArrayList<>();
    for (long end = fs.getFileStatus(path).getLen(); end >= BLOCK; end -= BLOCK) {
      offsets.add(end - BLOCK);
    }
    Collections.shuffle(offsets);
    Queue<Long> unread = new ConcurrentLinkedQueue<>(offsets);
    Measurement total = new Measurement();
    Callable<Void> reader = () -> {
      byte[] block = new byte[BLOCK];
      try (FSDataInputStream in = fs.open(path)) {
        for (Long at = unread.poll(); at != null && total.seconds() < seconds; at = unread.poll()) {
          in.readFully(at, block);
          synchronized (total) {
            total.add(block, BLOCK);
          }
        }
      }
      return null;
    };
    ExecutorService pool = Executors.newFixedThreadPool(threads);
    try {
      for (Future<Void> done : pool.invokeAll(Collections.nCopies(threads, reader))) {
        done.get();
      }
    } finally {
      pool.shutdown();
    }
    return total;
  }

  /**
   * Plays a trace on one thread, with one stream for each of its files. With {@code reopens}, a
   * file is opened anew whenever its last bytes are read, as each split does with the footer.
   */
  Measurement replay(String trace, String folder, boolean positioned, boolean reopens)
      throws IOException {
    if (!traces.containsKey(trace)) {
      traces.put(trace, parse(trace));
    }
    Map<String, FSDataInputStream> streams = new HashMap<>();
    Measurement total = new Measurement();
    for (Read read : traces.get(trace)) {
      FSDataInputStream in = streams.get(read.file);
      if (in != null && reopens && read.endsFile) {
        in.close();
        in = null;
      }
      if (in == null) {
        in = fs.open(new Path(folder, read.file));
        streams.put(read.file, in);
      }
      if (positioned) {
        in.readFully(read.offset, buffer, 0, read.length);
      } else {
        in.seek(read.offset);
        in.readFully(buffer, 0, read.length);
      }
      total.add(buffer, read.length);
    }
    for (FSDataInputStream in : streams.values()) {
      in.close();
    }
    return total;
  }

  private List<Read> parse(String trace) throws IOException {
    List<String> lines = Files.readAllLines(Paths.get(trace));
    List<Read> reads = new ArrayList<>();
    for (String line : lines.subList(1, lines.size())) {
      String[] cells = line.split(",");
      long offset = Long.parseLong(cells[2]);
      int length = (int) Math.min(Long.parseLong(cells[3]), Long.parseLong(cells[1]) - offset);
      if (length > buffer.length) {
        buffer = new byte[length];
      }
      if (length > 0) {
        boolean endsFile = offset + length == Long.parseLong(cells[1]);
        reads.add(new Read(cells[0].intern(), offset, length, endsFile));
      }
    }
    return reads;
  }
}
