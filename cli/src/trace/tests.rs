use super::*;

const NINE: i64 = 1_773_478_800_000;

fn expected() -> Vec<(Time, f64)> {
    vec![(Time(NINE), 1234.5), (Time(NINE + 300_000), 7.0)]
}

#[test]
fn a_trace_as_people_save_it_reads_like_a_clean_one() {
    for text in [
        "timestamp,load\n2026-03-14T09:00:00Z,1234.5\n2026-03-14T09:05:00Z,7\n",
        "Load of the shop\r\n\r\n Timestamp , LOAD ,\r\n2026-03-14 09:00,\"1,234.50\",\r\n,,\r\n2026-03-14 09:05,7,",
        "sep=;\nZeit;Last\n14.03.2026 09:00;1.234,5\n14.03.2026 09:05;7",
        "3/14/26 9:00 AM\t1234.5\n3/14/26 9:05 AM\t7",
        "host,load,time\na,7,1773479100\na,NaN,1773479000\na,1.2345e3,1773478800000\nhost,load,time\na,7,1773479100",
        "Timestamp,Sum,Unit\n2026-03-14T09:05:00Z,7,Count\n2026-03-14T09:00:00Z,1234.5,Count",
        "# exported\ntime,value\n\"Mar 14, 2026 10:00:00 +01:00\",1234.5\n46095.378472222,7",
    ] {
        assert_eq!(parse(text), Ok(expected()), "{text}");
    }
}

#[test]
fn what_is_wrong_or_ambiguous_is_named_with_its_line() {
    for (rows, message) in [
        ("03/04/2026 09:00,1", "line 2: `03/04/2026 09:00` may be day first or month first"),
        ("2026-03-14,1\n2026-13-45,2", "line 3: `2026-13-45` is not a time"),
        ("yesterday,1\n2026-03-14,1", "line 2: `yesterday` is not a time"),
        ("2026-03-14,1\n2026-03-15,-2", "line 3: `-2` is not a load"),
        ("2026-03-14,1,5", "line 2 has more cells than the heading"),
        ("2026-03-14,1\n2026-03-14,2", "lines 2 and 3 give different loads"),
        ("", "it has no row with a time and a load"),
    ] {
        let error = parse(&format!("timestamp,load\n{rows}")).unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
    assert!(parse("timestamp;load\n2026-03-14;1.234\n2026-03-15;999").unwrap_err().contains("decimals or thousands"));
    assert!(parse("time,cpu,memory\n2026-03-14,1,2").unwrap_err().contains("several columns of numbers"));
}
