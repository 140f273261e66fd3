package minicluster;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Options;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.security.UserGroupInformation;

/** What the control port can do. File operations go through Hadoop's client, as the superuser. */
final class Operations {
  private final Cluster cluster;
  private final DistributedFileSystem fs;
  private final Map<Path, FSDataOutputStream> heldOpen = new ConcurrentHashMap<>();

  Operations(Cluster cluster) {
    this.cluster = cluster;
    this.fs = cluster.fileSystem();
  }

  Object run(JsonNode request, byte[] body) throws Exception {
    String op = request.required("op").asText();
    if (request.has("path")) {
      return runOnPath(op, path(request, "path"), request, body);
    }
    switch (op) {
      case "superuser":
        return UserGroupInformation.getLoginUser().getShortUserName();
      case "nameNodes":
        return cluster.nameNodes();
      case "httpAddress":
        return cluster.httpAddress();
      case "dataNodeBytesRead":
        return cluster.dataNodeBytesRead();
      case "nameNodeCalls":
        return cluster.nameNodeCalls();
      case "failover":
        cluster.failover();
        return null;
      case "protect":
        Security.protect(request.required("level").asText());
        return null;
      case "blockTokenLifetime":
        cluster.setBlockTokenLifetime(request.required("millis").asLong());
        return null;
      case "startRouter":
        return cluster.startRouter(request.required("directory").asText());
      case "callerContexts":
        return Audit.callerContexts(request.required("file").asText());
      case "prepareUpgrade":
        cluster.prepareUpgrade();
        return null;
      case "rollBack":
        cluster.rollBack();
        return null;
      case "purgeEdits":
        cluster.purgeEdits();
        return null;
      case "dropDeletedBlocks":
        cluster.dropDeletedBlocks();
        return null;
      case "restartStoppedDataNodes":
        cluster.restartStoppedDataNodes();
        return null;
      default:
        throw new IOException("unknown operation " + op);
    }
  }

  private Object runOnPath(String op, Path path, JsonNode request, byte[] body) throws Exception {
    switch (op) {
      case "write" -> write(path, create(path, request), request, body);
      case "append" -> write(path,
          heldOpen.containsKey(path) ? heldOpen.remove(path) : fs.append(path), request, body);
      case "close" -> heldOpen.remove(path).close();
      case "mkdirs" -> fs.mkdirs(path);
      case "truncate" -> truncate(path, request.required("length").asLong());
      case "concat" -> fs.concat(path, new Path[] {path(request, "source")});
      case "rename" -> fs.rename(path, path(request, "to"), Options.Rename.OVERWRITE);
      case "delete" -> fs.delete(path, true);
      case "setTimes" -> fs.setTimes(path, request.required("modifiedMs").asLong(), -1);
      case "chmod" -> fs.setPermission(path,
          new FsPermission((short) request.required("mode").asInt()));
      case "chown" -> fs.setOwner(path, request.required("owner").asText(), null);
      case "addAcl" -> fs.modifyAclEntries(path,
          AclEntry.parseAclSpec(request.required("acl").asText(), true));
      case "snapshot" -> {
        fs.allowSnapshot(path);
        fs.createSnapshot(path, request.required("name").asText());
      }
      case "encryptionZone" -> fs.createEncryptionZone(path, Cluster.ENCRYPTION_KEY);
      case "stopDataNode" ->
          cluster.stopDataNode(fs.getFileBlockLocations(path, 0, 1)[0].getNames()[0]);
      case "dataNodeOf" -> {
        return fs.getFileBlockLocations(path, 0, 1)[0].getNames()[0];
      }
      case "createEmpty" -> {
        for (JsonNode name : request.required("names")) {
          fs.create(new Path(path, new Path(null, null, name.asText()))).close();
        }
      }
      case "status" -> {
        FileStatus status = fs.getFileStatus(path);
        return List.of(status.getLen(), status.getModificationTime());
      }
      default -> throw new IOException("unknown operation " + op);
    }
    return null;
  }

  private static Path path(JsonNode request, String field) {
    return new Path(null, null, request.required(field).asText());
  }

  private FSDataOutputStream create(Path path, JsonNode request) throws IOException {
    DistributedFileSystem.HdfsDataOutputStreamBuilder file =
        fs.createFile(path).overwrite(true).recursive();
    if (request.hasNonNull("blockSize")) {
      file.blockSize(request.get("blockSize").asLong());
    }
    if (request.hasNonNull("replication")) {
      file.replication((short) request.get("replication").asInt());
    }
    if (request.hasNonNull("ecPolicy")) {
      file.ecPolicyName(request.get("ecPolicy").asText());
    }
    return file.build();
  }

  private void write(Path path, FSDataOutputStream file, JsonNode request, byte[] body)
      throws IOException {
    file.write(body);
    if (request.path("holdOpen").asBoolean()) {
      file.hflush();
      heldOpen.put(path, file);
    } else {
      file.close();
    }
  }

  /** A cut inside a block leaves the file open until the DataNodes have recovered that block. */
  private void truncate(Path path, long length) throws Exception {
    fs.truncate(path, length);
    for (int attempt = 0; !fs.isFileClosed(path); attempt++) {
      if (attempt == 600) {
        throw new IOException("the truncation of " + path + " did not finish");
      }
      cluster.heartbeat();
      Thread.sleep(100);
    }
  }
}
