use std::io::{Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use ringcache_rules::trace::{TraceRead, TraceReader, TraceWriter};

const CLEAN: &str = "file,file_length,offset,length\n/a/é,2097152,0,1048576\n/c,4000,10,20\n";

fn rows(input: impl Read + Send) -> Result<Vec<(String, u64, u64, u64)>, String> {
    let mut reader = TraceReader::new(input).map_err(|error| error.to_string())?;
    let mut rows = Vec::new();
    while let Some(read) = reader.next_read().map_err(|error| error.to_string())? {
        rows.push((read.file.to_owned(), read.file_length, read.offset, read.length));
    }
    Ok(rows)
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let expected = vec![("/a/é".to_owned(), 2097152, 0, 1048576), ("/c".to_owned(), 4000, 10, 20)];
    let texts = [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n  \n,,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace("file,file_length", "FILE,File Length"),
        CLEAN.replace("2097152", "2.097152E+06").replace("4000", "4000.0"),
        format!("sep=;\nReads of \"Monday\n\n{}", CLEAN.replace(',', ";")),
        "length,note,offset,file_length,file\n1048576,\"two\nlines\",0,2097152,\"/a/é\"\n20,,10,4000,/c"
            .to_owned(),
    ];
    let encoded = [utf16(CLEAN), gzip(CLEAN.as_bytes())];
    for bytes in texts.map(String::into_bytes).into_iter().chain(encoded) {
        assert_eq!(rows(&bytes[..]), Ok(expected.clone()), "{:?}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_bad_trace_is_refused_with_its_line_and_cause() {
    for (text, message) in [
        (String::new(), "line 1: the file is empty"),
        ("/a,1,0,1\n".to_owned(), "line 1: there is no header"),
        ("title\nfile,offset,length\n".to_owned(), "line 2: the header has no file_length column"),
        (CLEAN.replace("4000", "-1").replace('\n', "\r\n\r\n"), "line 5: file_length is \"-1\""),
        (CLEAN.replace("4000", "4.000"), "line 3: file_length is \"4.000\""),
        (CLEAN.replace("4000", "4,000"), "line 3: the row has more cells"),
        (CLEAN.replace("4000", "NaN"), "line 3: file_length is \"NaN\""),
        (CLEAN.replace(",10,20", ",10"), "line 3: length is empty"),
        (CLEAN.replace("/a", "\"/a"), "line 2: a quote is never closed"),
        (format!("{CLEAN}Total,1,2,3"), "line 4: this is a row of totals"),
    ] {
        let error = rows(text.as_bytes()).unwrap_err();
        assert!(error.starts_with(message), "{text:?} gave {error:?}");
    }
}

#[test]
fn an_endless_line_is_refused_without_being_read() {
    let error = rows(CLEAN.as_bytes().chain(std::io::repeat(b'x'))).unwrap_err();
    assert!(error.starts_with("line 4: the row is over"), "{error}");
}

#[test]
fn awkward_names_survive_writing() {
    let names = ["/a,b", "/say \"hi\"", "/two\nlines", "/semi;colon"];
    let mut writer = TraceWriter::new(Vec::new()).unwrap();
    for file in names {
        writer.write(&TraceRead { file, file_length: u64::MAX, offset: 1, length: 2 }).unwrap();
    }
    let expected = names.map(|name| (name.to_owned(), u64::MAX, 1, 2)).to_vec();
    assert_eq!(rows(&writer.get_mut()[..]), Ok(expected));
}

#[test]
fn a_range_is_cut_at_the_end_of_the_file() {
    let range = |offset, length| TraceRead { file: "f", file_length: 10, offset, length }.range();
    assert_eq!((range(2, 3), range(8, u64::MAX), range(11, 1)), (2..5, 8..10, 10..10));
}
