package minicluster;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;

/** The process behind scripts/hdfs. Arguments: HA?, Kerberos?, DataNodes, KEY=VALUE... */
public final class Main {
  private Main() {
  }

  /** Starts the cluster, then serves the control port until it is killed. */
  public static void main(String[] args) {
    try {
      Path state = Path.of(System.getProperty("minicluster.dir"));
      Cluster cluster = new Cluster(state, Boolean.parseBoolean(args[0]),
          Boolean.parseBoolean(args[1]), Integer.parseInt(args[2]),
          List.of(args).subList(3, args.length));
      ControlPort control = new ControlPort(new Operations(cluster));
      publish(state.resolve("control"), Integer.toString(control.port()));
      // Last, because scripts/hdfs takes this file to mean "ready".
      publish(state.resolve("uri"), cluster.uri());
      control.serve();
    } catch (Exception | LinkageError failure) {
      failure.printStackTrace();
      // Hadoop's threads would keep a half-started cluster alive.
      Runtime.getRuntime().halt(1);
    }
  }

  private static void publish(Path file, String line) throws IOException {
    Path draft = Files.writeString(Path.of(file + ".new"), line + "\n");
    Files.move(draft, file, StandardCopyOption.ATOMIC_MOVE);
  }
}
