//! MariaDB's INET6 as SELECT prints it, which differs from the standard library's form.

use std::fmt::Write;
use std::net::Ipv4Addr;

pub(super) fn write_inet6(address: [u8; 16], out: &mut String) {
    let groups: [u16; 8] =
        std::array::from_fn(|at| u16::from_be_bytes([address[2 * at], address[2 * at + 1]]));
    let zeros_from = |start: usize| groups[start..].iter().take_while(|&&group| group == 0).count();
    // The first of the longest runs of zeros is left out, even if it is a single one.
    let gap_start = (0..8).rev().max_by_key(|&start| zeros_from(start)).unwrap_or(0);
    let gap_end = gap_start + zeros_from(gap_start);
    let joined = |groups: &[u16]| {
        groups.iter().map(|group| format!("{group:x}")).collect::<Vec<_>>().join(":")
    };
    let [.., a, b, c, d] = address;
    let _ = match (gap_start, gap_end) {
        (0, 6) => write!(out, "::{}", Ipv4Addr::new(a, b, c, d)),
        (0, 5) if groups[5] == 0xffff => write!(out, "::ffff:{}", Ipv4Addr::new(a, b, c, d)),
        _ if gap_start == gap_end => out.write_str(&joined(&groups)),
        _ => write!(out, "{}::{}", joined(&groups[..gap_start]), joined(&groups[gap_end..])),
    };
}
