//! Keeps secrets out of what leaves the agent, however they are split across writes.

use memchr::memmem;

const MASK: &[u8] = b"***";

#[derive(Clone)]
pub struct Mask {
    secrets: Vec<Vec<u8>>,
    /// Bytes that may turn out to begin a secret.
    held: Vec<u8>,
    /// How many of those belong to a secret that has been masked already.
    covered: usize,
}

impl Mask {
    pub fn new<'a>(secrets: impl Iterator<Item = &'a str>) -> Mask {
        // The lines of a key are printed apart, or joined by spaces, as readily as together. A bracket alone tells nothing.
        let with_lines = |secret: &'a str| {
            secret.lines().filter(|line| line.trim().len() >= 6 || line.contains(char::is_alphanumeric)).chain([secret])
        };
        let secrets =
            secrets.flat_map(with_lines).map(str::trim).filter(|secret| !secret.is_empty()).map(Vec::from).collect();
        Mask { secrets, held: Vec::new(), covered: 0 }
    }

    pub fn push(&mut self, bytes: &[u8], mut write: impl FnMut(&[u8])) {
        if self.secrets.is_empty() {
            return write(bytes);
        }
        self.held.extend(bytes);
        let longest = self.secrets.iter().map(Vec::len).max().unwrap_or_default();
        let may_grow =
            |rest: &[u8]| self.secrets.iter().any(|secret| secret.len() > rest.len() && secret.starts_with(rest));
        let undecided =
            (self.held.len().saturating_sub(longest)..self.held.len()).find(|&start| may_grow(&self.held[start..]));
        self.release(undecided.unwrap_or(self.held.len()), write);
    }

    pub fn finish(mut self, write: impl FnMut(&[u8])) {
        self.release(self.held.len(), write);
    }

    pub fn apply(mut self, bytes: &[u8]) -> Vec<u8> {
        let mut masked = Vec::new();
        self.held.extend(bytes);
        self.finish(|bytes| masked.extend(bytes));
        masked
    }

    /// Writes the first `count` bytes held. Secrets that overlap become one mask.
    fn release(&mut self, count: usize, mut write: impl FnMut(&[u8])) {
        let mut found = Vec::new();
        for secret in &self.secrets {
            let (finder, mut from) = (memmem::Finder::new(secret), 0);
            while let Some(start) =
                finder.find(&self.held[from..]).map(|offset| from + offset).filter(|&start| start < count)
            {
                found.push((start, start + secret.len()));
                from = start + 1;
            }
        }
        found.sort_unstable();
        let mut done = self.covered;
        for (start, end) in found {
            if start >= done {
                write(&self.held[done..start]);
                write(MASK);
            }
            done = done.max(end);
        }
        write(&self.held[done.min(count)..count]);
        self.covered = done.saturating_sub(count);
        self.held.drain(..count);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::Mask;

    #[test]
    fn overlapping_secrets_leave_nothing_of_either() {
        assert_eq!(Mask::new(["abc", "bcde"].into_iter()).apply(b"x abcde ab abc"), b"x *** ab ***");
    }

    #[test]
    fn each_line_of_a_secret_is_masked_by_itself() {
        assert_eq!(Mask::new(["{\nfirst-line\n1234\n}"].into_iter()).apply(b"{ first-line 1234 }"), b"{ *** *** }");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn how_the_text_is_split_makes_no_difference(
            secrets in prop::collection::vec("[ab]{1,5}", 1..4),
            writes in prop::collection::vec("[abc]{0,6}", 0..12),
        ) {
            let mask = Mask::new(secrets.iter().map(String::as_str));
            let (mut streaming, mut masked) = (mask.clone(), Vec::new());
            writes.iter().for_each(|write| streaming.push(write.as_bytes(), |bytes| masked.extend(bytes)));
            streaming.finish(|bytes| masked.extend(bytes));
            prop_assert_eq!(&masked, &mask.apply(writes.concat().as_bytes()));
            let masked = String::from_utf8(masked).unwrap();
            prop_assert!(secrets.iter().all(|secret| !masked.contains(secret)));
        }
    }
}
