package io.ringcache.hadoop.internal.transport;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.protocol.Transfer;
import java.nio.ByteBuffer;

/** A request that awaits its reply. Its connection's lock guards it. */
public final class Call {
  public final Connection connection;
  final long id;
  final int replyKind;
  /** Null unless this is a Read. */
  final Transfer transfer;
  /** The handle that it reads, or 0. */
  long handle;
  ByteBuffer reply;
  CacheException failure;

  Call(Connection connection, long id, int replyKind, Transfer transfer) {
    this.connection = connection;
    this.id = id;
    this.replyKind = replyKind;
    this.transfer = transfer;
  }

  boolean hasEnded() {
    return reply != null || failure != null;
  }

  /** Changes whenever part of the reply arrives. */
  long progress() {
    return transfer == null ? 0 : transfer.missingBytes();
  }
}
