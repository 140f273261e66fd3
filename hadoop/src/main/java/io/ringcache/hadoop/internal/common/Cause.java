package io.ringcache.hadoop.internal.common;

import java.util.Locale;

/** Why a read went around the cache. The labels appear in the server's metrics, and in `why`. */
public enum Cause {
  UNREACHABLE(0),
  TIMEOUT(0),
  STALLED(0),
  DISCONNECTED(0),
  PROTOCOL(0),
  CHECKSUM(0),
  BREAKER_OPEN(0),
  UNTRUSTED_SERVER(0),
  WRONG_CLUSTER(0),
  UNVERIFIED(0),
  UNKNOWN_USER(0),
  INTERNAL(1),
  MALFORMED(2),
  UNSUPPORTED(3),
  LIMIT_EXCEEDED(4),
  UNAUTHENTICATED(5),
  BAD_HANDLE(6),
  INVALID_PATH(7),
  UNKNOWN_ORIGIN(8),
  NOT_FOUND(9),
  PERMISSION_DENIED(10),
  IS_DIRECTORY(11),
  NOT_DIRECTORY(12),
  FILE_CHANGED(13),
  BEING_WRITTEN(14),
  ORIGIN_UNAVAILABLE(15),
  NOT_CACHED(16),
  DISK_UNAVAILABLE(17),
  CANCELLED(18);

  /** The protocol's failure code, or 0 for what only the client can observe. */
  private final int code;

  Cause(int code) {
    this.code = code;
  }

  public static Cause ofCode(int code) {
    for (Cause cause : values()) {
      if (code != 0 && cause.code == code) {
        return cause;
      }
    }
    return INTERNAL;
  }

  public String label() {
    return name().toLowerCase(Locale.ROOT);
  }

  /** Whether the server or the way to it is at fault, rather than one file or origin. */
  public boolean isServerFault() {
    switch (this) {
      case UNREACHABLE:
      case TIMEOUT:
      case STALLED:
      case DISCONNECTED:
      case PROTOCOL:
      case CHECKSUM:
        return true;
      default:
        return false;
    }
  }

  /** Whether every server would say the same, so that asking another is pointless. */
  public boolean isAboutFile() {
    switch (this) {
      case INVALID_PATH:
      case NOT_FOUND:
      case PERMISSION_DENIED:
      case IS_DIRECTORY:
      case NOT_DIRECTORY:
      case FILE_CHANGED:
      case BEING_WRITTEN:
      case NOT_CACHED:
      case UNVERIFIED:
      case UNKNOWN_USER:
        return true;
      default:
        return false;
    }
  }
}
