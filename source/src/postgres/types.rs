//! PostgreSQL's types. A domain counts as its base type, and what has no model type as text.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use rowferry_model::schema::Type;
use serde::Deserialize;

use super::server::quote;

pub(super) const TEXT: u32 = 25;
pub(super) const VARCHAR: u32 = 1043;

#[derive(Deserialize)]
pub(super) struct PgType {
    id: u32,
    /// Quoted.
    schema: String,
    name: String,
    is_enum: bool,
    /// Of a domain.
    base: Option<u32>,
    modifier: i32,
    /// Of an array.
    element: Option<u32>,
    delimiter: char,
    /// Every type that it is built from.
    inner_types: Vec<u32>,
    meanings: Option<BTreeMap<String, String>>,
}

#[derive(Default)]
pub(super) struct Types(HashMap<u32, PgType>);

/// How to compare a column with a value, whatever the search path.
pub(super) struct Ordering {
    /// Both sides are cast to this.
    pub(super) type_name: String,
    pub(super) operator_schema: String,
}

impl Types {
    pub(super) fn new(types: Vec<PgType>) -> Self {
        Self(types.into_iter().map(|found| (found.id, found)).collect())
    }

    pub(super) fn kind(&self, id: u32, modifier: i32) -> Type {
        let Some((base, modifier)) = self.without_domains(id, modifier) else { return Type::Text };
        if let Some(element) = base.element {
            return match self.kind(element, modifier) {
                Type::List(_) => Type::List(Box::new(Type::Text)),
                element => Type::List(Box::new(element)),
            };
        }
        match base.id {
            16 => Type::Bool,
            17 => Type::Bytes,
            20 => Type::Int { bits: 64 },
            21 => Type::Int { bits: 16 },
            23 => Type::Int { bits: 32 },
            700 => Type::Float,
            701 => Type::Double,
            1082 => Type::Date,
            1083 => Type::Time,
            1114 | 1184 => Type::Timestamp { fraction_digits: modifier.try_into().unwrap_or(6) },
            1700 => Type::Decimal,
            2950 => Type::Uuid,
            _ => Type::Text,
        }
    }

    /// What stands between the elements, if it is an array.
    pub(super) fn delimiter(&self, id: u32) -> u8 {
        let element = self.without_domains(id, -1).and_then(|(base, _)| self.0.get(&base.element?));
        element.map_or(b',', |element| element.delimiter as u8)
    }

    /// If it is an enum, or an array of one.
    pub(super) fn labels(&self, id: u32) -> Option<HashSet<String>> {
        let (base, _) = self.without_domains(id, -1)?;
        let (base, _) = self.without_domains(base.element.unwrap_or(base.id), -1)?;
        base.is_enum.then(|| base.meanings.iter().flat_map(BTreeMap::values).cloned().collect())
    }

    pub(super) fn ordering(&self, id: u32) -> Option<Ordering> {
        let (base, _) = self.without_domains(id, -1)?;
        // An extension's operators lie beside its type. Those of enums, arrays, rows and ranges are built in.
        let has_own_operators = !base.is_enum && base.inner_types.iter().all(|&inner| inner == 0);
        Some(Ordering {
            type_name: format!("{}.{}", base.schema, quote(&base.name)),
            operator_schema: if has_own_operators {
                base.schema.clone()
            } else {
                "pg_catalog".into()
            },
        })
    }

    /// Adds all that the text of the type's stored values depends on, such as an enum's labels.
    pub(super) fn add_meanings(&self, id: u32, out: &mut BTreeMap<String, String>) {
        let (mut unvisited, mut seen) = (vec![id], BTreeSet::new());
        while let Some(id) = unvisited.pop() {
            if let Some(found) = self.0.get(&id).filter(|_| seen.insert(id)) {
                out.extend(found.meanings.clone().into_iter().flatten());
                unvisited.extend(&found.inner_types);
            }
        }
    }

    fn without_domains(&self, id: u32, mut modifier: i32) -> Option<(&PgType, i32)> {
        let mut found = self.0.get(&id)?;
        while let Some(base) = found.base {
            modifier = if modifier < 0 { found.modifier } else { modifier };
            found = self.0.get(&base)?;
        }
        Some((found, modifier))
    }
}
