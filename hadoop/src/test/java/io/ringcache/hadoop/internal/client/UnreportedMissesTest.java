package io.ringcache.hadoop.internal.client;

import static io.ringcache.hadoop.internal.client.UnreportedMisses.MAX_ENTRIES;
import static io.ringcache.hadoop.internal.client.UnreportedMisses.MAX_FILES;
import static org.assertj.core.api.Assertions.assertThat;

import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.protocol.Miss;
import io.ringcache.hadoop.internal.protocol.Target;
import io.ringcache.hadoop.internal.protocol.Wire;
import java.util.List;
import org.junit.Test;

/** What waits for a server that is down stays small, and loses no bytes of a table. */
public class UnreportedMissesTest {
  private final UnreportedMisses misses = new UnreportedMisses();

  private void add(String path) {
    misses.add(new Miss(new Target("ana", "hdfs://lake", path), Cause.UNREACHABLE, 10));
  }

  @Test
  public void manyFilesMergeByFolderAndGoInSmallRequests() {
    for (int file = 0; file < 3 * MAX_FILES; file++) {
      add("/t/dt=" + file % 7 + "/ü" + file);
    }
    assertThat(misses.size()).isEqualTo(MAX_FILES + 7);
    long bytes = 0;
    while (misses.size() > 0) {
      List<Miss> batch = misses.takeBatch();
      assertThat(Wire.missed(1, batch).remaining() - Wire.HEADER_BYTES).isBetween(5, 8 << 10);
      bytes += batch.stream().mapToLong(miss -> miss.bytes).sum();
    }
    assertThat(bytes).isEqualTo(30L * MAX_FILES);
  }

  @Test
  public void foldersAreLimitedAndALongPathStillGoes() {
    add("/" + "a".repeat(9000));
    for (int folder = 0; folder < 2 * MAX_ENTRIES; folder++) {
      add("/" + folder + "/f");
    }
    assertThat(misses.size()).isEqualTo(MAX_ENTRIES);
    assertThat(misses.takeBatch()).hasSize(1);
  }
}
