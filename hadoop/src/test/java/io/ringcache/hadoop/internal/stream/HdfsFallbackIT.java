package io.ringcache.hadoop.internal.stream;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ringcache.hadoop.internal.hdfs.LocatedBlocksCodec;
import io.ringcache.hadoop.internal.hdfs.NameNodeInterceptor;
import io.ringcache.hadoop.internal.protocol.LastBlock;
import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.Target;
import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.TestSupport;
import java.io.IOException;
import java.nio.ByteBuffer;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.LocatedBlocks;
import org.apache.hadoop.hdfs.protocolPB.PBHelperClient;
import org.junit.After;
import org.junit.Before;
import org.junit.Test;

/** A file with more blocks than its open located. A real server needs over 1 GiB for that. */
public class HdfsFallbackIT {
  private static final int BLOCK_BYTES = 1 << 20;
  private static final byte[] CONTENT = TestSupport.randomBytes(3 * BLOCK_BYTES + 7, 4);
  private static final Path PATH = new Path("/fallback/file");

  private DistributedFileSystem fs;
  private HdfsFallback partlyLocated;
  private HdfsFallback unlocated;

  @Before
  public void open() throws Exception {
    Configuration conf = Hdfs.conf();
    conf.setInt("dfs.client.read.prefetch.size", BLOCK_BYTES);
    fs = (DistributedFileSystem) DistributedFileSystem.newInstance(conf);
    NameNodeInterceptor.install(fs.getClient());
    Hdfs.write(fs, PATH.toString(), CONTENT);
    LocatedBlocks first = fs.getClient().getLocatedBlocks(PATH.toString(), 0);
    partlyLocated = fallback(first, PBHelperClient.convert(first).toByteArray());
    unlocated = fallback(first, new byte[0]);
  }

  private HdfsFallback fallback(LocatedBlocks file, byte[] sent) {
    LastBlock last = LocatedBlocksCodec.lastBlock(file.getLastLocatedBlock());
    return new HdfsFallback(blocks -> NameNodeInterceptor.withBlocks(blocks, () -> fs.open(PATH)),
        new Target("ana", "hdfs://lake", PATH.toString()),
        new Opened(1, new byte[16], CONTENT.length, last, sent, ""), bytes -> { });
  }

  @After
  public void close() throws IOException {
    fs.close();
  }

  private static void assertReads(HdfsFallback file, int length) throws IOException {
    ByteBuffer positioned = ByteBuffer.allocate(length);
    ByteBuffer inOrder = ByteBuffer.allocate(length);
    file.read(0, positioned);
    file.readInOrder(0, inOrder);
    assertThat(positioned).isEqualTo(inOrder).isEqualTo(ByteBuffer.wrap(CONTENT, 0, length));
  }

  private static void assertChanged(HdfsFallback file) {
    assertThatThrownBy(() -> assertReads(file, CONTENT.length)).hasMessageContaining("changed");
  }

  @Test
  public void theRestIsFoundByPathAlsoAfterAnAppend() throws IOException {
    assertReads(unlocated, CONTENT.length);
    try (FSDataOutputStream out = fs.append(PATH)) {
      out.write(1);
      out.hflush();
      assertReads(partlyLocated, CONTENT.length);
    }
  }

  @Test
  public void anotherFileAtThePathIsNeverMixedIn() throws IOException {
    fs.rename(PATH, PATH.suffix(".old"));
    Hdfs.write(fs, PATH.toString(), new byte[CONTENT.length]);
    assertChanged(partlyLocated);
    assertReads(partlyLocated, BLOCK_BYTES);
    assertChanged(unlocated);
  }
}
