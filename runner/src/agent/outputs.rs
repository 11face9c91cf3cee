//! The file that `WATCHPOT_OUTPUT` names: lines of `key=value`, where the last of a key counts.

use std::collections::BTreeMap;

pub fn parse(file: &[u8]) -> Result<BTreeMap<String, String>, String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(file);
    if is_malformed {
        return Err("its output file is not UTF-8 text".to_owned());
    }
    let pair = |(index, line): (usize, &str)| match line.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().to_owned(), value.to_owned())),
        _ => Err(format!(
            "line {} of its output file is not key=value: {:?}",
            index + 1,
            &line[..line.floor_char_boundary(80)]
        )),
    };
    text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()).map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let clean = parse(b"rows=1\nrows=3\nquery=a=b\n").unwrap();
        assert_eq!(clean, [("query".into(), "a=b".into()), ("rows".into(), "3".into())].into());
        assert_eq!(parse(b"\xef\xbb\xbfrows=3\r\n\r\nquery=a=b"), Ok(clean));
    }

    #[test]
    fn a_bad_line_is_named() {
        assert_eq!(parse(b"a=1\n\noops\n"), Err("line 3 of its output file is not key=value: \"oops\"".into()));
    }
}
