package minicluster;

import java.io.IOException;
import java.net.InetAddress;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import javax.security.sasl.Sasl;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.security.SaslPropertiesResolver;
import org.apache.hadoop.security.SaslRpcServer.QualityOfProtection;
import org.apache.hadoop.security.UserGroupInformation;

/** Kerberos for the cluster. As Hadoop's resolver, it lets a test change the protection level. */
public final class Security extends SaslPropertiesResolver {
  private static final String PRINCIPAL = "hdfs/localhost@RINGCACHE.TEST";

  /** Null leaves it to the settings. */
  private static volatile QualityOfProtection level;

  /** Makes new connections to NameNodes and DataNodes use this level; "" goes back. */
  static void protect(String name) {
    level = name.isEmpty() ? null : QualityOfProtection.valueOf(name.toUpperCase(Locale.ROOT));
  }

  @Override
  public Map<String, String> getServerProperties(InetAddress client) {
    QualityOfProtection chosen = level;
    return chosen == null ? getDefaultProperties() : properties(chosen.getSaslQop());
  }

  /** The cluster's own clients take whatever is offered. */
  @Override
  public Map<String, String> getClientProperties(InetAddress server) {
    return properties("auth,auth-int,auth-conf");
  }

  private static Map<String, String> properties(String levels) {
    return Map.of(Sasl.QOP, levels, Sasl.SERVER_AUTH, "true");
  }

  static void configureClient(Configuration conf) {
    conf.set("hadoop.security.authentication", "kerberos");
    conf.set("hadoop.rpc.protection", "authentication");
    conf.set("dfs.data.transfer.protection", "authentication");
    conf.set("dfs.namenode.kerberos.principal", PRINCIPAL);
  }

  static void useOwnResolver(Configuration conf) {
    conf.set("hadoop.security.saslproperties.resolver.class", Security.class.getName());
  }

  static void configureServers(Configuration conf, Path kdc) {
    configureClient(conf);
    useOwnResolver(conf);
    for (String role : List.of("namenode", "datanode")) {
      conf.set("dfs." + role + ".kerberos.principal", PRINCIPAL);
      conf.set("dfs." + role + ".keytab.file", kdc.resolve("hdfs.keytab").toString());
    }
    conf.setBoolean("dfs.block.access.token.enable", true);
    conf.set("dfs.encrypt.data.transfer.cipher.suites", "AES/CTR/NoPadding");
    // Otherwise DataNodes need HTTPS or root.
    conf.setBoolean("ignore.secure.ports.for.testing", true);
    for (String proxy : List.of("ringcache", "brief")) {
      conf.set("hadoop.proxyuser." + proxy + ".hosts", "127.0.0.1");
      conf.set("hadoop.proxyuser." + proxy + ".users", "*");
    }
  }

  static void logIn(Configuration conf) throws IOException {
    UserGroupInformation.setConfiguration(conf);
    UserGroupInformation.loginUserFromKeytab(PRINCIPAL, conf.get("dfs.namenode.keytab.file"));
  }
}
