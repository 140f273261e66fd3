package peers;

/** What a workload has read since this was made. One thread uses it at a time. */
final class Measurement {
  private final long beganNanos = System.nanoTime();
  private long bytes;
  private long digest;

  /** Looks only at the ends of the read, since hashing it all would be most of the work. */
  void add(byte[] buffer, int length) {
    bytes += length;
    digest = (digest * 31 + buffer[0]) * 31 + buffer[length - 1];
  }

  double seconds() {
    return (System.nanoTime() - beganNanos) / 1e9;
  }

  String toJson() {
    return String.format(
        "{\"seconds\": %s, \"bytes\": %s, \"digest\": %s}", seconds(), bytes, digest);
  }
}
