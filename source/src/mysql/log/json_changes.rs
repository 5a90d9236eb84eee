//! Applies a partial JSON update to the old document.
//!
//! Only the containers on a change's path are opened. Everything else stays in its binary form
//! until it is printed, so it reads just as it would have.

use rowferry_model::Result;

use super::json::{Element, write_element, write_string};
use crate::wire::{Input, malformed};

const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;

/// MySQL itself stops at 100.
const MAX_LEGS: usize = 128;

enum Node<'a> {
    Closed(Element<'a>),
    /// Members are sorted by their keys' length and then their bytes. In an array all keys are empty.
    Open {
        is_object: bool,
        members: Vec<(Vec<u8>, Node<'a>)>,
    },
}

enum Leg {
    Key(Vec<u8>),
    Index(usize),
    FromLast(usize),
}

/// Appends the new document's text.
pub(super) fn write_changed_json<'a>(
    old: &'a [u8],
    mut changes: Input<'a>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut root = Node::Closed(Element::of_document(old));
    while !changes.is_empty() {
        let operation = changes.byte()?;
        let path = parse_path(changes.packed_bytes()?).ok_or_else(malformed)?;
        let new = (operation != REMOVE).then(|| changes.packed_bytes()).transpose()?;
        root.change(&path, operation, new.map(|new| Node::Closed(Element::of_document(new))))?;
    }
    root.write(out)
}

impl<'a> Node<'a> {
    fn change(&mut self, path: &[Leg], operation: u8, new: Option<Self>) -> Result<()> {
        let Some((leg, rest)) = path.split_first() else {
            *self = new.filter(|_| operation == REPLACE).ok_or_else(malformed)?;
            return Ok(());
        };
        self.open()?;
        let (key, place, members) = match (leg, self) {
            (Leg::Key(key), Self::Open { is_object: true, members }) => {
                let place = members.binary_search_by(|(k, _)| (k.len(), k).cmp(&(key.len(), key)));
                (key.clone(), place, members)
            }
            (Leg::Index(index), Self::Open { is_object: false, members }) => (
                Vec::new(),
                if *index < members.len() { Ok(*index) } else { Err(members.len()) },
                members,
            ),
            (Leg::FromLast(back), Self::Open { is_object: false, members }) => {
                (Vec::new(), members.len().checked_sub(back.saturating_add(1)).ok_or(0), members)
            }
            // What is no array counts as an array of itself.
            (Leg::Index(0) | Leg::FromLast(0), node) => return node.change(rest, operation, new),
            _ => return Err(malformed()),
        };
        match (operation, place, new) {
            (_, Ok(at), new) if !rest.is_empty() || operation == REPLACE => {
                return members[at].1.change(rest, operation, new);
            }
            (REMOVE, Ok(at), _) => drop(members.remove(at)),
            (INSERT, Ok(at), Some(new)) if matches!(leg, Leg::Key(_)) => members[at].1 = new,
            (INSERT, Ok(at) | Err(at), Some(new)) if rest.is_empty() => {
                members.insert(at, (key, new))
            }
            _ => return Err(malformed()),
        }
        Ok(())
    }

    fn open(&mut self) -> Result<()> {
        if let Self::Closed(element) = self
            && let Some(is_object) = element.is_object()
        {
            let mut members = Vec::new();
            element.for_each_member(|key, value| {
                members.push((key.unwrap_or_default().to_vec(), Self::Closed(value)));
                Ok(())
            })?;
            *self = Self::Open { is_object, members };
        }
        Ok(())
    }

    fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        let (is_object, members) = match self {
            Self::Closed(element) => return write_element(*element, out),
            Self::Open { is_object, members } => (*is_object, members),
        };
        out.push(if is_object { b'{' } else { b'[' });
        for (index, (key, member)) in members.iter().enumerate() {
            out.extend_from_slice(if index > 0 { b", " } else { b"" });
            if is_object {
                write_string(key, out);
                out.extend_from_slice(b": ");
            }
            member.write(out)?;
        }
        out.push(if is_object { b'}' } else { b']' });
        Ok(())
    }
}

/// Reads a path as the server writes it, such as `$.a."b c"[2][last-1]`.
fn parse_path(path: &[u8]) -> Option<Vec<Leg>> {
    let (mut rest, mut legs) = (str::from_utf8(path).ok()?.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() && legs.len() < MAX_LEGS {
        let leg;
        if let Some(inside) = rest.strip_prefix('[') {
            let index;
            (index, rest) = inside.split_once(']')?;
            leg = match index.strip_prefix("last") {
                Some("") => Leg::FromLast(0),
                Some(back) => Leg::FromLast(back.strip_prefix('-')?.parse().ok()?),
                None => Leg::Index(index.parse().ok()?),
            };
        } else if rest.starts_with(".\"") {
            let mut quoted = serde_json::Deserializer::from_str(&rest[1..]).into_iter::<String>();
            leg = Leg::Key(quoted.next()?.ok()?.into());
            rest = &rest[1 + quoted.byte_offset()..];
        } else {
            let key = rest.strip_prefix('.')?;
            let bare;
            (bare, rest) = key.split_at(key.find(['.', '[']).unwrap_or(key.len()));
            leg = Leg::Key(bare.into());
        }
        legs.push(leg);
    }
    rest.is_empty().then_some(legs)
}
