package io.ringcache.hadoop.internal.hdfs;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.Test;

/** Which opens demand a fresh answer. */
public class WrittenPathsTest {
  private final WrittenPaths written = new WrittenPaths();

  @Test
  public void aPathCoversItselfAndItsTreeOnly() {
    written.add("/warehouse/ü.db");
    assertThat(List.of("/warehouse/ü.db", "/warehouse/ü.db/t/part-0")).allMatch(written::covers);
    assertThat(List.of("/warehouse", "/warehouse/ü.db2/t", "/other")).noneMatch(written::covers);
    written.add("/");
    assertThat(written.covers("/other")).isTrue();
  }

  @Test
  public void manyWritesForgetNothingAndSpareMostOtherPaths() {
    int needlesslyFresh = 0;
    for (int part = 0; part < 10_000; part++) {
      written.add("/out/part-" + part);
    }
    for (int part = 0; part < 10_000; part++) {
      assertThat(written.covers("/out/part-" + part)).isTrue();
      needlesslyFresh += written.covers("/in/day=" + part + "/data.orc") ? 1 : 0;
    }
    assertThat(needlesslyFresh).isLessThan(500);
  }
}
