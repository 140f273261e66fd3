// What the node sends, as far as the page reads it. `crates/protocol/src/status.rs` defines the status.

interface Latency {
  per_second: number;
  p50_seconds: number;
  p99_seconds: number;
}

interface Shadow {
  read_bytes: number;
  working_set_bytes: number;
  samples: number;
  predictions: { capacity_bytes: number; byte_hit_rate: number }[];
}

interface Table {
  location: string;
  hit_bytes: number;
  miss_bytes: number;
  passed_bytes: number;
  saved_bytes: number;
  disk_bytes: number;
  shadow: Shadow;
}

interface Totals {
  capacity_bytes: number;
  used_bytes: number;
  read_bytes: Record<string, number>;
  origin_bytes: number;
  tables: Table[];
}

/** What the members that are up told this node. */
interface Survey {
  nodes: { id: string; totals: Totals | null; hides_tables: boolean; problems: string[] }[];
  totals: Totals;
}

interface Status {
  node_id: string;
  version: string;
  uptime_seconds: number;
  io: string;
  cores: number;
  origins: string[];
  connections: number;
  read_bytes: Record<string, number>;
  origin_bytes: number;
  disk_written_bytes: number;
  checksum_failures: number;
  memory: { arena_bytes: number; used_bytes: number; cached_bytes: number; index_bytes: number };
  disks: {
    directory: string;
    healthy: boolean;
    problem: string | null;
    direct_io: boolean;
    capacity_bytes: number;
    used_bytes: number;
    pages: number;
    errors: number;
  }[];
  rules: {
    source: string | null;
    mode: string;
    summary: string;
    problem: string | null;
    quotas: { prefix: string; quota_bytes: number; used_bytes: number }[];
  };
  shadow: Shadow;
  shadow_window_seconds: number;
  tables: Table[];
  unidentified: { refusals: number; users: { user: string }[] };
  cluster?: {
    source: string;
    problem: string | null;
    members: { id: string; address: string; capacity_bytes: number; up: boolean; state: string }[];
  } | null;
  credentials: { problem: string | null; expired: boolean } | null;
  read_latency: Latency | null;
  segments: { bytes: number; in_use: number; free: number }[];
  tailers: { origin: string; current: boolean; lag_seconds: number | null }[];
}

interface Point {
  unix_ms: number;
  seconds: number;
  /** Bytes a second from memory, disk, L2 and the origin. */
  served: [number, number, number, number];
  fetched: number;
  reads: Latency | null;
  opens: Latency | null;
}

interface Advice {
  capacity_bytes: number;
  predicted_hit_rate: number;
  tables: {
    location: string;
    verdict: string;
    partitions: number | null;
    cached_bytes: number;
    read_bytes: number;
    predicted_hit_bytes: number;
  }[];
  rules: object;
}

type Content = Node | string;
