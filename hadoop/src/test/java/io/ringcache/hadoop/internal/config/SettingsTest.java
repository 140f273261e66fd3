package io.ringcache.hadoop.internal.config;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.junit.Test;

/** Settings as people write them. */
public class SettingsTest {
  private static Settings with(String key, String value) {
    Configuration conf = new Configuration(false);
    conf.set(key, value);
    return new Settings(conf, false);
  }

  @Test
  public void theDefaultIsTheLocalServer() {
    assertThat(new Settings(new Configuration(false), false).servers)
        .hasToString("[127.0.0.1:7460]");
  }

  @Test
  public void listsMayBeSpacedAndSplitOverLines() {
    assertThat(with(Settings.SERVERS, "\r\n  a:1,\r\n\tb-2.lan ; [::1]:9,,unix:/run/r.sock,\n")
        .servers).hasToString("[a:1, b-2.lan:7460, [::1]:9, unix:/run/r.sock]");
    assertThat(with(Settings.TIMEOUT, " 5s\n").timeoutMs).isEqualTo(5000);
    assertThat(with(Settings.TIMEOUT, "2500").timeoutMs).isEqualTo(2500);
  }

  @Test
  public void aBadValueNamesItsSettingAndItself() {
    Map.of(
        Settings.SERVERS, List.of("a:", "a:0", "a:65536", "http://a:1", "::1", "unix:relative"),
        Settings.TIMEOUT, List.of("soon", "5", "-1s", "2h", "1.5s"),
        Settings.MAX_CONNECTIONS, List.of("0", "5000", "many"))
        .forEach((key, values) -> values.forEach(value ->
            assertThatThrownBy(() -> with(key, value)).hasMessageContaining(key + ": '" + value)));
    assertThatThrownBy(() -> with(Settings.SERVERS, " , ")).hasMessageContaining("1 to 1024");
  }
}
