use rowferry_config::Config;
use rowferry_model::Result;

use crate::errand::Errand;
use crate::output;

/// With no `tables`, all are copied.
pub(crate) async fn recopy(config: Config, tables: Vec<String>) -> Result<()> {
    Errand::Recopy { tables }.perform(config).await?;
    output::result("copied afresh and swept");
    Ok(())
}
