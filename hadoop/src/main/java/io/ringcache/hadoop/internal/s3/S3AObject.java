package io.ringcache.hadoop.internal.s3;

import io.ringcache.hadoop.internal.protocol.Opened;
import java.io.IOException;
import org.apache.hadoop.fs.EtagSource;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;

/** One object, as the job's own S3A reaches it. */
public interface S3AObject {
  /** Asks the bucket. */
  FileStatus status() throws IOException;

  /** Opens that version, or with null whatever the caller asked for. */
  FSDataInputStream open(FileStatus version) throws IOException;

  /** Null if the status has none. Stores differ in whether they quote it. */
  static String etag(FileStatus status) {
    String etag = status instanceof EtagSource ? ((EtagSource) status).getEtag() : null;
    return etag == null || etag.isEmpty() ? null : etag.replace("\"", "");
  }

  static boolean describes(FileStatus status, Opened opened) {
    return status.getLen() == opened.length && opened.etag.equals(etag(status));
  }
}
