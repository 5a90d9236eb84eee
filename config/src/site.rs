//! Hadoop's configuration files, such as `hbase-site.xml`.

use std::collections::BTreeMap;
use std::path::Path;

use rowferry_model::{Error, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;

pub(crate) type Properties = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Configuration {
    #[serde(default)]
    property: Vec<Property>,
    #[serde(default, alias = "xi:include")]
    include: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
struct Property {
    #[serde(default, alias = "@name")]
    name: String,
    #[serde(default, alias = "@value")]
    value: String,
}

pub(crate) fn read(path: &Path) -> Result<Properties> {
    parse(&crate::file::read_text(path)?).map_err(|error| error.at(path.display()))
}

/// As Hadoop reads it: a later property replaces an earlier one, and an empty one counts as unset.
fn parse(text: &str) -> Result<Properties> {
    let file: Configuration = quick_xml::de::from_str(text)
        .map_err(|error| Error::config(format!("it is no Hadoop configuration: {error}")))?;
    if !file.include.is_empty() {
        return Err(Error::config("it includes another file, which rowferry does not follow")
            .with_fix("point HBASE_CONF_DIR at a copy that holds the settings itself"));
    }
    let trimmed = |found: &Property| (found.name.trim().into(), found.value.trim().to_owned());
    Ok(file.property.iter().map(trimmed).filter(|(_, value)| !value.is_empty()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let saved = "\u{feff}<?xml version=\"1.0\"?>\r\n<?xml-stylesheet href=\"c.xsl\"?>\r\n\
            <configuration>\r\n<!-- <property><name>x</name><value>1</value></property> -->\r\n\
            <property><name>a</name><value>old</value></property>\r\n\
            <property>\r\n<name> a </name><description>d</description>\r\n\
            <value>\r\n  one&amp;two\r\n</value><final>true</final></property>\r\n\
            <property name=\"b\" value=\"2\"/><property><name>c</name><value/></property>\r\n\
            </configuration>\r\n";
        let expected = [("a".into(), "one&two".into()), ("b".into(), "2".into())];
        assert_eq!(parse(saved), Ok(expected.into()));
    }

    #[test]
    fn what_cannot_be_read_whole_is_refused() {
        let deep = format!("<configuration>{}", "<a>".repeat(200_000));
        let including = "<configuration xmlns:xi='x'><xi:include href='more.xml'/></configuration>";
        for text in ["", "a=b", "<configuration><property>", &deep, including] {
            assert!(parse(text).is_err(), "{text:.50}");
        }
    }
}
