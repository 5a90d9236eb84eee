//! Writes a first file for a source. It holds no password.

mod tables;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use rowferry_config::{Config, Endpoint, Secret, Target, name_after, without_password};
use rowferry_model::{Error, Result};
use rowferry_pipeline::Connector;

use self::tables::Listing;
use crate::cli::InitArgs;
use crate::connector::Ends;
use crate::output;

/// Where the systemd units look for a pipeline's file, and where they let it keep its state.
const SERVICE_FILES: &str = "/etc/rowferry";
const SERVICE_STATES: &str = "/var/lib/rowferry";

pub(crate) async fn init(arguments: InitArgs) -> Result<()> {
    let InitArgs { source, target, tables, name, state_dir, output } = arguments;
    let database = name_after(&Endpoint::source(&source)?.database);
    let target = target.unwrap_or_else(|| format!("cassandra://127.0.0.1:9042/{database}"));
    let name = name.unwrap_or(database);
    let config = match Config::from_urls(&name, &source, &target, &tables) {
        (Some(config), _) => config,
        (None, problems) => return Err(Error::from_all(&problems)),
    };
    let path = output.unwrap_or_else(|| format!("{name}.toml").into());
    let listing = Listing::new(&config, &Ends(&config).source().await?.0.tables().await?)?;

    let target_password = match &config.target {
        Target::Cassandra(settings) => settings.endpoint.password.as_ref(),
        Target::Hbase(_) => None,
    };
    let mut steps = Vec::new();
    let mut password_line = |end: &str, password: Option<&Secret>| {
        let file = format!("secrets/{name}-{end}");
        let was_in_url = matches!(password, Some(Secret::Literal(_)));
        let beside = path.with_file_name(&file);
        steps.extend(
            was_in_url.then(|| format!("put the {end}'s password in {}", beside.display())),
        );
        format!("{}password_file = {}", if was_in_url { "" } else { "# " }, quoted(&file))
    };
    let state_dir =
        state_dir.and_then(|dir| std::path::absolute(dir).ok()).or_else(|| service_state(&path));
    let text = format!(
        include_str!("template.txt"),
        name = quoted(&name),
        state_dir = quoted(&state_dir.as_ref().unwrap_or(&config.state_dir).to_string_lossy()),
        source_url = quoted(&without_password(&source)),
        source_password = password_line("source", config.source.password.as_ref()),
        skip = listing.skip(),
        target_url = quoted(&without_password(&target)),
        target_settings = match config.target {
            Target::Cassandra(_) =>
                format!(include_str!("cassandra.txt"), password_line("target", target_password)),
            Target::Hbase(_) => include_str!("hbase.txt").into(),
        },
        tables = listing.sections,
    );
    if path == Path::new("-") {
        output::verbatim(text.trim_end());
        return Ok(());
    }
    File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(
        |error| {
            Error::retry(format!("cannot write {}: {error}", path.display()))
                .with_fix("name another file with --output")
        },
    )?;
    steps.push(format!("rowferry check -c {}", path.display()));
    output::result(&format!(
        "Wrote {}: {}\nNext:\n  {}",
        path.display(),
        listing.summary(),
        steps.join("\n  ")
    ));
    Ok(())
}

fn service_state(file: &Path) -> Option<PathBuf> {
    let is_for_service = std::path::absolute(file).ok()?.parent()? == Path::new(SERVICE_FILES);
    is_for_service.then_some(Path::new(SERVICE_STATES).join(file.file_stem()?))
}

/// On one line, so that it can stand in a comment too.
fn quoted(text: &str) -> String {
    // Each of JSON's escapes is one of TOML's, which also wants one for DEL.
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}
