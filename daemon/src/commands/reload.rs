use rowferry_model::{Error, Result};

use crate::control::{Address, Client, Order};
use crate::output;

pub(crate) async fn reload(address: &Address) -> Result<()> {
    let absent =
        || Error::retry(format!("no daemon is running on {}", address.state_dir.display()));
    let daemon = Client::connect(address).await?.ok_or_else(absent)?;
    daemon.perform::<()>(&Order::Reload).await.ok_or_else(absent)??;
    output::result("reloaded");
    Ok(())
}
