//! The layouts of Hudi, Iceberg and Delta.

use ringcache_rules::advisor::Advice;
use ringcache_rules::partition::{Content, Keep, Location, Newest, Standing};
use ringcache_rules::rules::RuleSet;

use crate::advisor::{advise, line, opens};
use crate::partitions::survey;
use crate::rules::rules;
use crate::shadow::{MIB, Observed};

const LOG: &str = ".5f2a-0_20240105101500123.log.1_0-27-31";
const ONE_PARTITION: &str = r#"{"warehouse": "/w",
    "databases": [{"name": "d", "tables": [{"name": "t", "maxCachedPartitions": 1}]}]}"#;

fn newest(files: &str, partitions: u32, depth: Option<u32>) -> Newest {
    survey(&files.split_whitespace().collect::<Vec<_>>(), Keep { partitions, depth }).0
}

#[test]
fn a_file_is_data_metadata_or_scratch() {
    let data =
        format!("dt=1/{LOG} {LOG} 2024/.a_1.log.2 dt=1/{LOG}.cdc _k=1/f deletion_vector_1.bin");
    let metadata = format!(
        "_delta_log/0.json _delta_log/_last_checkpoint _delta_log/_sidecars/a.parquet \
         .hoodie/1.deltacommit .hoodie/timeline/1_2.commit .hoodie/metadata/files/{LOG} \
         .hoodie/metadata/.hoodie/hoodie.properties dt=1/.hoodie_partition_metadata \
         metadata/v1.metadata.json t/_spark_metadata/0"
    );
    let scratch = format!(
        "_SUCCESS f._COPYING_ dt=1/.{LOG}.crc .app.log.1 _temporary/0/{LOG} _temporary/_delta_log/0 \
         _delta_log/.1.json.a1.tmp .hoodie/.temp/1/MARKERS0 .hoodie/metadata/.hoodie/.temp/1/m \
         .hoodie/.heartbeat/1"
    );
    for (paths, content) in
        [(data, Content::Data), (metadata, Content::Metadata), (scratch, Content::Scratch)]
    {
        paths.split(' ').for_each(|path| assert_eq!(Content::of_file(path), content, "{path}"));
    }
}

#[test]
fn a_format_s_folders_belong_to_their_table() {
    for table in ["/w/d.db/t", "/w/d.db/data", "/lake/d/t", "s3://bucket/t"] {
        for (folder, partition) in [
            ("metadata", ""),
            ("data", ""),
            ("data/ts_day=2024-01-05", "data/ts_day=2024-01-05"),
            ("data/0101/0110/1001/10110010/dt=1", ""),
            ("_delta_log/_sidecars", ""),
            (".hoodie/metadata/files", ""),
        ] {
            assert_eq!(
                Location::guess(&format!("{table}/{folder}")),
                Location { table, partition }
            );
        }
    }
    for table in ["/data", "s3://bucket/data", "/hive/warehouse/data", "/mnt/data/t", "/t/metadata"]
    {
        assert_eq!(Location::guess(&format!("{table}/dt=1")).table, table);
    }
}

#[test]
fn metadata_takes_no_partition_s_place_at_any_limit() {
    let iceberg = "metadata/m.avro data/dt=1/h=1/f data/dt=2/h=1/f data/dt=2/h=2/f";
    let only_logs = format!(".hoodie/1.deltacommit 2024/01/{LOG} 2024/02/{LOG}");
    for (files, depth, kept) in [
        (iceberg, None, "data/dt=2/h=2"),
        (iceberg, Some(1), "data/dt=2"),
        ("_delta_log/0.json dt=1/f dt=2/f 9z/deletion_vector_1.bin", None, "dt=2"),
        ("metadata/m.avro .hoodie/1.commit eu/f us/f", Some(1), "us"),
        (&only_logs, None, "2024/02"),
    ] {
        assert_eq!(newest(files, 1, depth).kept().join(" "), kept, "{files}");
        let metadata = files.split(' ').next().unwrap();
        for partitions in [0, 1] {
            let table = newest(files, partitions, depth);
            assert_eq!(table.standing(metadata), Standing::Unpartitioned, "{files}");
            assert_eq!(table.standing(&format!("{kept}/f")).is_cached(), partitions == 1);
        }
    }
}

#[test]
fn random_folders_are_no_partitions() {
    for files in [
        "_delta_log/0.json 0x/f 7Q/f Ab/f",
        "metadata/m.avro data/0101/0110/1001/10110010/dt=2/f data/1101/0110/1001/10110010/dt=1/f",
        "metadata/m.avro data/2d3905/dt=2/f data/Xk_9aQ/dt=1/f",
        "metadata/m.avro data/f",
    ] {
        let table = newest(files, 1, None);
        files
            .split(' ')
            .for_each(|it| assert_eq!(table.standing(it), Standing::Unpartitioned, "{it}"));
    }
    assert_eq!(newest("metadata/m.avro", 1, None).standing("data/dt=1/f"), Standing::Unlisted);
    assert_eq!(newest("_delta_log/0.json", 1, None).standing("dt=1/f"), Standing::Unlisted);
}

#[test]
fn clients_do_not_read_around_the_metadata_of_a_table_with_many_old_partitions() {
    let plain = |more: &str| {
        let days = String::from_iter((0..500).map(|day| format!("dt={day}/f ")));
        let table = newest(&(days + more), 1, None);
        let plain = rules(ONE_PARTITION).to_plain(|_| Some(&table));
        [plain.allow, plain.deny]
            .map(|list| list.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(plain("_delta_log/0.json"), ["/w/d.db/t/dt=499 /w/d.db/t/_delta_log", "/w/d.db/t"]);
    assert_eq!(plain("_delta_log/0.json deletion_vector_1.bin"), ["/w/d.db/t", ""]);
}

#[test]
fn a_folder_is_explained_by_what_can_be_in_it() {
    let table = newest("dt=1/h=1/f dt=2/h=1/f dt=2/h=2/f", 1, None);
    for (folder, cached) in [
        ("/w/d.db/t/dt=1", Some(false)),
        ("/w/d.db/t/dt=2/h=1", Some(false)),
        ("/w/d.db/t/dt=2/h=2", Some(true)),
        ("/w/d.db/t/dt=2", None),
        ("/w/d.db/t", None),
        ("/w/d.db", None),
        ("/w/e.db", Some(false)),
    ] {
        assert_eq!(rules(ONE_PARTITION).explain(folder, Some(&table)).cached, cached, "{folder}");
    }
    assert_eq!(
        rules(ONE_PARTITION).explain("/w/d.db/t/_delta_log/0.json", None).cached,
        Some(true)
    );
}

#[test]
fn advice_limits_partitions_only_where_their_order_is_time() {
    let limit = |partitions: &str| {
        let log = partitions.split(' ').map(|it| opens(&format!("/w/d.db/t/{it}"), 5, 4));
        advise(&String::from_iter(log), None, 1000).tables[0].partitions
    };
    for partitions in [
        "dt=2024-01-05 dt=2024-01-06",
        "2024/01/31 2024/02/01",
        "p=20240105 p=__HIVE_DEFAULT_PARTITION__",
        "city=9/year=2024/month=1 city=1/year=2024/month=2",
        "data/ts_bucket=3/ts_day=2024-01-05 data/ts_bucket=1/ts_day=null",
        "sold_date_sk=2450816 sold_date_sk=2450817",
    ] {
        assert!(limit(partitions).is_some(), "{partitions}");
    }
    for partitions in [
        "1 2",
        "0x 7Q",
        "hour=1 hour=23",
        "day_of_week=1 day_of_week=2",
        "month=jan month=feb",
        "dt=05-01-2024 dt=06-01-2024",
        "dt=20012024 dt=20022024",
        "day=5/month=1/year=2024 day=6/month=1/year=2024",
        "customer=20240105 customer=31415926",
        "data/ts_bucket=1 data/ts_bucket=2",
        "data/0101/0110/1001/10110010/dt=1 data/1101/0110/1001/10110010/dt=2",
    ] {
        assert_eq!(limit(partitions), None, "{partitions}");
    }
}

#[test]
fn an_audit_log_counts_a_table_s_data_and_not_its_metadata() {
    let log = opens("/lake/ice/data/dt=1", 2, 5)
        + &opens("/lake/ice/metadata", 30, 5)
        + &line("create", "/lake/ice/metadata/v2.metadata.json");
    let advice = advise(&log, Some("table,queries\nlake.ice,9\n"), 1000);
    let [table] = &advice.tables[..] else { panic!("{advice:?}") };
    assert_eq!((&*table.location, table.queries, table.change_share), ("/lake/ice", Some(9), 0.0));
    assert_eq!((table.cached_bytes, advice.predicted_hit_rate), (2 * MIB, 0.8));

    let path = format!("/w/d.db/mor/dt=1/{LOG}");
    let appended = (line("append", &path) + &line("open", &path)).repeat(9);
    assert_eq!(advise(&appended, None, 1000).chosen().count(), 0);
}

#[test]
fn a_table_whose_log_alone_is_read_again_gets_no_partitions() {
    let mut observed = Observed::new(100 * MIB);
    for day in 0..20 {
        observed.read_whole("/w/d.db/t/_delta_log/0.checkpoint.parquet", 4 * MIB);
        observed.read_whole(&format!("/w/d.db/t/dt={day}/f"), 8 * MIB);
    }
    let advice = Advice::from_shadow(&observed.shadow, 100 * MIB, &RuleSet::default());
    assert_eq!((advice.tables.len(), advice.tables[0].partitions), (1, Some(0)));
}
