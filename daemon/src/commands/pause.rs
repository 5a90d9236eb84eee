use rowferry_checkpoint::RocksStore;
use rowferry_model::Result;
use rowferry_model::state::{Store, Update};

use crate::control::{Address, Client, Order};
use crate::errand::require_state;
use crate::output;

pub(crate) async fn set_paused(address: &Address, is_paused: bool) -> Result<()> {
    let (order, done) =
        if is_paused { (Order::Pause, "paused") } else { (Order::Resume, "resumed") };
    if let Some(daemon) = Client::connect(address).await?
        && daemon.perform::<()>(&order).await.transpose()?.is_some()
    {
        output::result(done);
        return Ok(());
    }
    // A daemon can be paused before it has reached its source, and so before it has an identity.
    if !rowferry_checkpoint::read(&address.state_dir)?.is_paused {
        require_state(&address.state_dir)?;
    }
    RocksStore::open(&address.state_dir)?.save(vec![Update::Paused(is_paused)]).await?;
    output::result(&format!("{done}; no daemon is running"));
    Ok(())
}
