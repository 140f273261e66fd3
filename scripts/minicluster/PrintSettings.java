package minicluster;

import java.io.File;
import java.net.URL;
import java.net.URLClassLoader;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;

/** Prints what Hadoop makes of some keys, a line for each directory: KEY,... DIR... */
public final class PrintSettings {
  private PrintSettings() {
  }

  public static void main(String[] args) throws Exception {
    HdfsConfiguration.init();
    for (int index = 1; index < args.length; index++) {
      Configuration conf = new Configuration(false);
      conf.setClassLoader(new URLClassLoader(new URL[] {new File(args[index]).toURI().toURL()}));
      conf.addResource("core-site.xml");
      conf.addResource("hdfs-site.xml");
      StringBuilder line = new StringBuilder();
      try {
        for (String key : args[0].split(",")) {
          line.append(conf.getTrimmed(key)).append(conf.getTrimmedStringCollection(key));
        }
      } catch (RuntimeException refused) {
        line = new StringBuilder("refused");
      }
      System.out.println(line.toString().replace("\n", "\\n"));
    }
  }
}
